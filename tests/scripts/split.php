<?php
// split.php SECONDS: divides its time 50/30/20, and prints what each part and the whole process took.
require __DIR__ . '/burn.php';

function half(float $seconds): float { return burn($seconds * 0.5); }
function third(float $seconds): float { return burn($seconds * 0.3); }

function fifth(float $seconds): float
{
    $text = str_repeat('x', 1 << 17);
    $start = cpu_seconds();
    while (($spent = cpu_seconds() - $start) < $seconds * 0.2) {
        $digest = md5($text);
    }
    return $spent;
}

$seconds = (float) ($argv[1] ?? $_GET['seconds']);
$spent = [0, 0, 0];
for ($round = 0; $round < 5; $round++) {
    foreach (['half', 'third', 'fifth'] as $index => $part) {
        $spent[$index] += $part($seconds / 5);
    }
}
echo implode(' ', $spent), ' ', cpu_seconds(), "\n";
