<?php
require __DIR__ . '/parts/probe.php';

class Magic
{
    public function __call($name, $arguments) { probe(); }

    public static function __callStatic($name, $arguments) { probe(); }

    public function __get($name) { probe(); }

    public function __invoke() { probe(); }
}

$magic = new Magic();
$magic->missing();
Magic::absent();
$magic->property;
$magic();
array_map([$magic, 'indirect'], [1]);
