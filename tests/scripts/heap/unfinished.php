<?php
// unfinished.php map|explode|fibers: hits a memory_limit of 8M inside a built-in function.
if ($argv[1] == 'map') {
    $rows = array_map(function ($n) { return str_repeat('x', 1000); }, range(0, 10000));
} elseif ($argv[1] == 'explode') {
    $words = explode(',', str_repeat(str_repeat('x', 40) . ',', 80000));
} else {
    $fibers = array_map(function () { return new Fiber('Fiber::suspend'); }, range(0, 1000));
    // Each start allocates a VM stack.
    for ($n = 0; $n <= 1000; $n++) {
        $fibers[$n]->start();
    }
}
