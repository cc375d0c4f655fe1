<?php
require __DIR__ . '/parts/probe.php';

function load($class)
{
    probe();
    class_alias('Present', $class);
}

class Present
{
}

spl_autoload_register('load');
new Absent();
