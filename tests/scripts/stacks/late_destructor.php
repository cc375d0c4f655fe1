<?php
require __DIR__ . '/parts/probe.php';

class Survivor
{
    public function __destruct() { probe(); }
}

$survivor = new Survivor();
