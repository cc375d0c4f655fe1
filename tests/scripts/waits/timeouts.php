<?php
// Waits with a timeout while signals that it ignores keep coming, and says how each wait ended.
// If a signal started the timeout afresh, the wait would never end.

const MICROS = 300000;

socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair);
socket_set_option($pair[0], SOL_SOCKET, SO_RCVTIMEO, ['sec' => 0, 'usec' => MICROS]);
$waits = [
    'socket_read' => function () use ($pair) {
        return @socket_read($pair[0], 1) === false && socket_last_error($pair[0]) === SOCKET_EAGAIN;
    },
    'sigtimedwait' => function () {
        return @pcntl_sigtimedwait([SIGUSR1], $info, 0, MICROS * 1000) <= 0;
    },
    'select' => function () use ($pair) {
        [$read, $none] = [[$pair[0]], null];
        return @socket_select($read, $none, $none, 0, MICROS) === 0;
    },
];

echo "ready\n";
fgets(STDIN);
$sender = popen('while kill -WINCH ' . getmypid() . '; do sleep 0.05; done', 'r');
foreach ($waits as $name => $wait) {
    $children[] = popen('sleep 0.1', 'r');
    $start = hrtime(true);
    $timedOut = $wait();
    $micros = (hrtime(true) - $start) / 1000;
    // A socket's timeout is counted in ticks of up to 10 ms.
    echo "$name: ", $timedOut && $micros >= MICROS - 10000 ? 'timed out' : "ended after $micros µs", "\n";
}
echo "done\n";
fgets(STDIN);
