<?php
require __DIR__ . '/parts/probe.php';

$inner = fn ($item) =>
    probe();
$outer = fn () =>
    array_map($inner, [1]);
$outer();
