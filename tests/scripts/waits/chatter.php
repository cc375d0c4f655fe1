<?php
// Blocks as often as it can, about 20,000 times a second, and then sleeps once. The two functions
// have frames of one size, so neither stack's address tells them apart. It prints the time in each.

function chatter() { usleep(1); }
function nap() { usleep(100000); }

$took = [0, 0];
for ($round = 0; $round < 5; $round++) {
    $start = hrtime(true);
    for ($i = 0; $i < 2000; $i++) {
        chatter();
    }
    $middle = hrtime(true);
    nap();
    $took = [$took[0] + ($middle - $start) / 1e9, $took[1] + (hrtime(true) - $middle) / 1e9];
}
echo implode(' ', $took), "\n";
