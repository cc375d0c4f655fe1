<?php
// named.php NAME SECONDS: past the gate, spends that long in NAME() > inner() > burn().
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function inner($seconds) { burn($seconds); }

eval("function $argv[1](\$seconds) { inner(\$seconds); }");
$argv[1]((float) $argv[2]);
