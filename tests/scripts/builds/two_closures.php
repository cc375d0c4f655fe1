<?php
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function first() { return burn(0.1); }
function second() { return burn(0.2); }
$closures = [function () { return first(); }, function () { return second(); }];

foreach (isset($argv[1]) ? array_reverse($closures) : $closures as $closure) {
    $closure();
}
