<?php
// Handles ?n= items, or as a script the number that it is given. It prints the microseconds of CPU that one took.

function cpu_time() {
    $usage = getrusage();
    return ($usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']) * 1e6 + $usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec'];
}

function work() {
    for ($i = 0; $i < 400000; $i++);
}

function item($number) {
    work();
    $GLOBALS['kept'][] = str_repeat('k', 10000);
}

function handle($count) {
    $start = cpu_time();
    for ($i = 0; $i < $count; $i++) item($i); // each item
    echo (cpu_time() - $start) / $count;
}

handle((int) ($_GET['n'] ?? $argv[1]));
