<?php
// A loop that is locked to the clock, with a period in microseconds. It spins in first() for a quarter of each period,
// and spins or sleeps in rest(). It prints the time in each.

function first(int $until) { while (hrtime(true) < $until); }
function rest(int $until, bool $sleeps)
{
    $sleeps && usleep(max(0, intdiv($until - hrtime(true), 1000)));
    while (hrtime(true) < $until);
}

$period = $argv[1] * 1000;
$took = [0, 0];
for ($due = $now = hrtime(true), $end = $due + 2e9; $now < $end; ) {
    $due += $period * (1 + intdiv(max(0, $now - $due), $period));
    first($due - $period * 3 / 4);
    $middle = hrtime(true);
    rest($due, isset($argv[2]));
    $took[0] += ($middle - $now) / 1e9;
    $now = hrtime(true);
    $took[1] += ($now - $middle) / 1e9;
}
echo implode(' ', $took), "\n";
