<?php
require __DIR__ . '/parts/probe.php';

function numbers()
{
    yield probe();
    yield probe();
}

foreach (numbers() as $number);
numbers()->current();
