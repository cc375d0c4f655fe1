<?php
// A front controller that never uses $_SERVER. It prints its CPU time, its length and its peak heap.
require __DIR__ . '/burn.php';

function checkout(float $seconds): float { return burn($seconds); }
function profile(float $seconds): float { return burn($seconds); }
function stall(int $micros) { usleep($micros); }

$start = microtime(true);
$ballast = str_repeat('x', (int) ($_GET['bytes'] ?? 100000));
unset($ballast);
$cpu = isset($_GET['checkout']) ? checkout((float) $_GET['checkout']) : profile((float) ($_GET['profile'] ?? 0));
if (isset($_GET['stall'])) {
    stall((int) $_GET['stall']);
}
echo $cpu, ' ', microtime(true) - $start, ' ', memory_get_peak_usage();
