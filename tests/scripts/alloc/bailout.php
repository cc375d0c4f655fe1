<?php
// Runs into memory_limit with blocks of the size given, and prints memory_get_usage() as it was then.
ini_set('memory_limit', '4M');
ini_set('display_errors', '0');
ini_set('log_errors', '0');

function report() {
    $usage = memory_get_usage();
    // PHP needs some room to finish in.
    $GLOBALS['kept'] = null;
    echo "$usage\n";
}

function fill(int $size) {
    global $kept;
    $kept = array_fill(0, 4000, null);
    for ($i = 0; ; $i++) $kept[$i] = str_repeat('f', $size);
}

// The first call of a function allocates its cache.
report();
register_shutdown_function('report');
fill((int) $argv[1]);
