<?php
// Each batch starts PHP 100 times in six seconds, for 20 ms of work each time.
$script = 'function job() { for ($end = hrtime(true) + 2e7; hrtime(true) < $end;); } job(); echo 6 * 7;';

for (; fgets(STDIN) !== false; print "\n") {
    for ($n = 1, $start = microtime(true); $n <= 100; $n++) {
        $child = proc_open([PHP_BINARY, '-n', '-r', $script], [1 => ['pipe', 'w']], $pipes);
        stream_get_contents($pipes[1]) === '42' && proc_close($child) === 0 or throw new Exception('a wrong answer');
        usleep(max(0, (int) (1e6 * ($start + 0.06 * $n - microtime(true)))));
    }
}
