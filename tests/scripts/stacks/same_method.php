<?php
require __DIR__ . '/parts/probe.php';

class Apple
{
    public function run() { probe(); }
}

class Pear
{
    public function run() { probe(); }
}

foreach ([new Apple(), new Pear()] as $fruit) {
    $fruit->run();
}
