<?php
// tiny_calls.php SECONDS: calls that last nanoseconds and reuse the same stack slots. Prints how many it made.
require __DIR__ . '/burn.php';

function a($n) { return a1($n) + 1; }
function a1($n) { return a2($n) + 1; }
function a2($n) { return abs($n); }
function b($n) { return b1($n) + 1; }
function b1($n) { return b2($n) + 1; }
function b2($n) { return intdiv($n, 3); }
function c($n) { return array_map('c1', [$n]); }
function c1($n) { return $n; }

function calls()
{
    for ($n = 0; $n < 10000; $n++) {
        a($n);
        b($n);
        c($n);
    }
    return $n * 11;
}

for ($made = 0; cpu_seconds() < (float) $argv[1];) {
    $made += calls();
}
echo $made;
