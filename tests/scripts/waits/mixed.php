<?php
// mixed.php SECONDS: half asleep, 30% on a CPU and 20% on a socket. It prints the time that each
// part took, which a busy machine stretches, then the CPU time of the second.
require __DIR__ . '/../burn.php';

function asleep(float $seconds) { usleep((int) ($seconds * 1e6)); }
function working(float $seconds) { $GLOBALS['cpu'] += burn($seconds); }
function listening(float $seconds)
{
    stream_set_timeout($GLOBALS['pair'][0], 0, (int) ($seconds * 1e6));
    fread($GLOBALS['pair'][0], 1);
}

$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
[$cpu, $took] = [0, [0, 0, 0]];
for ($round = 0; $round < 10; $round++) {
    foreach ([['asleep', 0.5], ['working', 0.3], ['listening', 0.2]] as $index => [$part, $share]) {
        $start = hrtime(true);
        $part($argv[1] * $share / 10);
        $took[$index] += (hrtime(true) - $start) / 1e9;
    }
}
echo implode(' ', $took), ' ', $cpu, "\n";
