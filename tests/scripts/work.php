<?php
// work.php SECONDS [STATUS]: prints its pid and the CPU time that it spent in work().
require __DIR__ . '/burn.php';

function work(float $seconds): float { return burn($seconds); }

echo getmypid(), ' ', work((float) ($argv[1] ?? $_GET['seconds'])), "\n";
exit((int) ($argv[2] ?? 0));
