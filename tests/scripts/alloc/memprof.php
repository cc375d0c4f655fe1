<?php
// The two examples of php-memprof's README: a() reads a file, and with "keep" it keeps what it read.
function a(string $file, bool $keep) {
    global $cache;
    $data = file_get_contents($file);
    if ($keep) $cache = $data;
}

memory_get_usage(); // before
a($argv[1], $argv[2] === 'keep');
memory_get_usage(); // after
