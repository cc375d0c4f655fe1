<?php
// Holds 50 MB in small objects, and keeps the allocator busy, so that it has to be paused.
ini_set('memory_limit', '-1');
for ($orders = []; memory_get_usage() < 50 << 20; ) {
    $orders[] = (object) ['note' => str_repeat('x', 100) . count($orders)];
}
fwrite(STDERR, "ready\n");
while (true) {
    $line = [mt_rand(), str_repeat('y', mt_rand(1, 100))];
}
