<?php
// Sleeps 100 times, and prints the microseconds that one sleep took.
$start = hrtime(true);
for ($i = 0; $i < 100; $i++) usleep(5000);
echo (hrtime(true) - $start) / 1e5;
