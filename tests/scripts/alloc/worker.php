<?php
// A queue worker. Each line of stdin is a number of jobs, after which it prints memory_get_usage().
// It leaks blocks of the size that it churns through, and sets its memory_limit at the first job.

function churn(int $job) {
    $batch = [];
    for ($i = 0; $i < 10 + $job % 40; $i++) $batch[] = str_repeat('c', 100);
    return $batch;
}

function remember(int $job) {
    $GLOBALS['seen'][$job] = str_repeat('l', 100); // leak
}

$seen = array_fill(0, 10000, null);
$old = [str_repeat('o', 1 << 20), str_repeat('o', 1 << 19)];
$job = 0;
echo "ready\n";
while ($jobs = (int) fgets(STDIN)) {
    while ($jobs--) {
        $batch = churn($job);
        remember($job);
        if (!$job++) ini_set('memory_limit', '77M');
    }
    $old[0] = null;
    $usage = memory_get_usage(); // after
    echo "holds $usage\n";
}
