<?php
// Leaves blocks of every size in use and free: in each bin, in runs of pages, and huge. Some chunks are emptied.
require __DIR__ . '/rest.php';

mt_srand(7);
$kept = [];
for ($n = 0; $n < 12000; $n++) {
    $kept[] = str_repeat('x', mt_rand(2, 1 << mt_rand(2, $n % 50 ? 12 : 19)));
}
$kept[] = str_repeat('y', 3 << 20);
$kept[] = range(0, 200000);
$gone = [str_repeat('z', 5 << 20), str_repeat('z', 2000000), str_repeat('z', 2000000)];
for ($n = 0; $n < 12000; $n++) {
    if (mt_rand(0, 2) == 0) {
        unset($kept[$n]);
    }
    if ($n == 6000) {
        // It gives runs that are wholly free back to their chunks.
        gc_mem_caches();
    }
}
unset($gone);
rest();
