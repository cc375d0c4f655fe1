<?php
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function first() { return burn(0.1); }
function second() { return burn(0.3); }
$closures = [function () { return first(); }, function () { return second(); }];

echo $closures[0](), ' ', $closures[1](), "\n";
