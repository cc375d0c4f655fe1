<?php
require __DIR__ . '/parts/probe.php';

class Job
{
    public function run() { probe(); }

    public static function start() { probe(); }
}

(new Job())->run(...)();
Job::start(...)();
array_map(...)(Job::start(...), [1]);
