<?php
// depths.php SECONDS: the same work at depths 5, 200 and 5,000. Prints the CPU time of each.
require __DIR__ . '/burn.php';

function shallow(float $seconds): float { return burn($seconds); }
function middle(float $seconds): float { return burn($seconds); }
function deep(float $seconds): float { return burn($seconds); }

function descend(int $depth, string $leaf, float $seconds): float
{
    return $depth > 1 ? descend($depth - 1, $leaf, $seconds) : $leaf($seconds);
}

foreach (['shallow' => 5, 'middle' => 200, 'deep' => 5000] as $leaf => $depth) {
    echo descend($depth, $leaf, (float) $argv[1]), "\n";
}
