<?php
// Three functions do the same work 5, 3 and 2 times.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function first($x, $n) { for (; $n > 0; --$n) { $x = ($x * 31 + $n) % 65521; } return $x; }
function second($x, $n) { for (; $n > 0; --$n) { $x = ($x * 31 + $n) % 65521; } return $x; }
function third($x, $n) { for (; $n > 0; --$n) { $x = ($x * 31 + $n) % 65521; } return $x; }

function rounds($x)
{
    for ($i = 0; $i < 100; $i++) {
        $x = first($x, 500); // first
        $x = second($x, 300); // second
        $x = third($x, 200); // third
    }
}

for ($end = cpu_seconds() + 0.5; cpu_seconds() < $end;) {
    rounds(1);
}
