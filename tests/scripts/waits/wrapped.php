<?php
// Many short waits and then a long one, through the same four calls. It prints the time in each caller.

function send(int $micros) { usleep($micros); }
function command(int $micros) { send($micros); }
function query(int $micros) { command($micros); }
function quick() { query(1); }
function slow() { query(200000); }

$took = [0, 0];
for ($round = 0; $round < 5; $round++) {
    $start = hrtime(true);
    for ($i = 0; $i < 600; $i++) {
        quick();
    }
    $middle = hrtime(true);
    slow();
    $took = [$took[0] + ($middle - $start) / 1e9, $took[1] + (hrtime(true) - $middle) / 1e9];
}
echo implode(' ', $took), "\n";
