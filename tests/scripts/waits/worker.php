<?php
// A queue worker: ten rounds of two kinds of job, with a pause after each job.
require __DIR__ . '/../burn.php';

class Jobs
{
    public function resize() { burn(0.02); }
    public function mail() { burn(0.005); usleep(20000); }
}

function idle() { usleep(10000); }

for ($jobs = new Jobs(), $round = 0; $round < 10; $round++) {
    $jobs->resize();
    idle();
    $jobs->mail();
    idle();
}
