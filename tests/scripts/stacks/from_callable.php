<?php
require __DIR__ . '/parts/probe.php';

function first() { probe(); }
function second() { probe(); }

foreach (['first', 'second'] as $name) {
    Closure::fromCallable($name)();
}
