<?php
require __DIR__ . '/parts/probe.php';

class Target
{
}

$first = function () { probe(); };
$second = function () { probe(); };

// Each runs as a copy, and the copies share an address.
foreach ([$first, $second] as $closure) {
    $closure->call(new Target());
}
