<?php
// Forks. Each process prints its role, its pid, whether it has probes, and memory_get_usage().
require __DIR__ . '/probed.php';

function in_parent() { return str_repeat('p', 100000); }
function in_child() { return str_repeat('c', 200000); }

$inherited = range(1, 1000);
$is_child = pcntl_fork() === 0;
if (!$is_child) pcntl_wait($status);
$probed = probed();
$inherited = null;
$kept = $is_child ? in_child() : in_parent();
$usage = memory_get_usage(); // after
echo $is_child ? 'child' : 'parent', ' ', getmypid(), " $probed $usage\n";
