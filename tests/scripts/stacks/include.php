<?php
require __DIR__ . '/parts/probe.php';

function load($name)
{
    include __DIR__ . "/parts/$name.php";
}

// Each file's code is freed before the next is compiled, so they share an address.
foreach (['first', 'second'] as $name) {
    load($name);
}
