<?php
// Makes calls to other servers, and at the end prints as JSON what a profiler should have seen of them.
// Every value has "secret" in it.

/**
 * Runs $call $times times, with the number of each. $least is how many microseconds the server takes over one.
 * Each text in $texts is sent once a run.
 */
function expect(string $kind, $texts, int $times, callable $call, int $least = 0)
{
    $start = hrtime(true);
    for ($i = 1; $i <= $times; $i++) {
        $call($i);
    }
    $most = (hrtime(true) - $start) / 1000;
    foreach ((array) $texts as $text) {
        $row = &$GLOBALS['expected']["$kind $text"];
        $row = $row ?? ['kind' => $kind, 'text' => $text, 'count' => 0, 'least' => 0, 'most' => 0];
        $row['count'] += $times;
        $row['least'] += $times * $least;
        $row['most'] += $most;
        unset($row);
    }
}

function report()
{
    echo json_encode(array_values($GLOBALS['expected'] ?? []));
}

set_error_handler(function (int $level, string $message, string $file, int $line) {
    if (error_reporting() & $level & ~E_DEPRECATED) {
        throw new ErrorException($message, 0, $level, $file, $line);
    }
});
