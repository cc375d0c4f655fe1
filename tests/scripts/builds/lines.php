<?php
// lines.php SECONDS: three lines do the same work 1, 6 and 3 times. None of it saves the VM's opline.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function work($n, $x)
{
    $end = cpu_seconds(); // call
    for ($i = $n * 1; $i > 0; --$i) { $x = ($x * 31 + $i) % 65521; } // light
    for ($i = $n * 6; $i > 0; --$i) { $x = ($x * 31 + $i) % 65521; } // heavy
    for ($i = $n * 3; $i > 0; --$i) { $x = ($x * 31 + $i) % 65521; } // medium
    return $end + $x % 1;
}

// Rounds vary in length, so that they can't keep step with the sampler.
for ($end = cpu_seconds() + $argv[1]; work(mt_rand(10000, 30000), 1) < $end;); // rounds
