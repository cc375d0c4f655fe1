<?php
require __DIR__ . '/parts/probe.php';

function inner()
{
    yield probe();
    yield probe();
}

function second() { yield from inner(); }
function first() { yield from second(); }
function outer() { yield from first(); }

foreach (outer() as $value);
