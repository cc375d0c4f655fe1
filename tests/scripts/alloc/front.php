<?php
// A front controller. It prints its pid, whether it has probes, and memory_get_usage().
require __DIR__ . '/probed.php';

function cart() { return str_repeat('c', 100000); }
function home() { return str_repeat('h', 200000); }

$probed = probed();
$kept = strpos($_SERVER['REQUEST_URI'], '/cart') === 0 ? cart() : home();
$usage = memory_get_usage(); // after
echo getmypid(), " $probed $usage";
