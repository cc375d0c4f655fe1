<?php
// Blocks about 20,000 times a second, for each line of input. The kernel's timer slack makes each sleep 50 µs.
function poll() { usleep(1); }
function descend(int $depth) { $depth ? descend($depth - 1) : poll(); }

while (fgets(STDIN) !== false) {
    for ($i = 0; $i < 5000; $i++) {
        descend(20);
    }
    echo "\n";
}
