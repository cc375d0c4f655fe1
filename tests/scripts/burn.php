<?php
// Work is measured in CPU time, which a busy machine doesn't stretch.

function cpu_seconds(): float
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

/** Returns the CPU time that it took. */
function burn(float $seconds): float
{
    $start = cpu_seconds();
    do {
        for ($i = 0, $x = 1; $i < 10000; $i++) {
            $x = ($x * 31 + $i) % 65521;
        }
        $spent = cpu_seconds() - $start;
    } while ($spent < $seconds);
    return $spent;
}
