<?php
// __invoke is called through a function that PHP frees while its frame is still the running one.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

$closure = function ($value) {};
for ($end = cpu_seconds() + 0.7; cpu_seconds() < $end; ) {
    for ($i = 0; $i < 20000; $i++) {
        $closure->__invoke(1);
    }
}
