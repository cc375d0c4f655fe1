<?php
// runtime.php SECONDS: spends that long in each of several parts of PHP's runtime.
require __DIR__ . '/burn.php';

function computing() { burn(0.01); }
function collecting() { gc_collect_cycles(); }
function compiling() { eval('return; ' . str_repeat('if ($a[1] > f($b, 2)) { $c = "x$d"; }', 500)); }
function hashing() { md5($GLOBALS['text']); }

function churning()
{
    for ($i = 0; $i < 5000; $i++) {
        $all[] = [[$i], new stdClass(), "n$i"];
    }
    // Left to the return, this would happen in the caller's frame.
    unset($all);
}

// Every collection has to go through this ring, and can free none of it.
$ring = $link = new stdClass();
for ($i = 0; $i < 20000; $i++) {
    $link = $link->next = new stdClass();
}
$link->next = $ring;
$text = str_repeat('x', 1 << 20);

foreach (['computing', 'collecting', 'compiling', 'hashing', 'churning'] as $part) {
    for ($end = cpu_seconds() + $argv[1]; cpu_seconds() < $end;) {
        // Dropping a reference makes it a candidate for the collector.
        $copy = [$ring];
        $part();
    }
}
