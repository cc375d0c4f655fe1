<?php
// Idles until stdin gives it a line of PHP to run, and says when each is done.
require __DIR__ . '/burn.php';

function work(float $seconds): float { return burn($seconds); }
function rest(float $seconds): float { return burn($seconds); }

echo "ready\n";
for ($n = 1; ($line = fgets(STDIN)) !== false; $n++) {
    eval($line);
    echo "done $n\n";
}
