<?php
// Prints what PHP says of its heap, then sleeps with the heap just so.

function rest()
{
    // The first call of a function may allocate for good.
    fprintf(STDERR, '%s', '');
    $usage = memory_get_usage();
    $real = memory_get_usage(true);
    fprintf(STDERR, "usage=%d\nreal=%d\nresting\n", $usage, $real);
    sleep(3600);
}
