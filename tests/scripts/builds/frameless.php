<?php
// Spends its time in two internal functions that have no frame since 8.4.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function search($text, $list)
{
    for ($end = cpu_seconds() + 0.3; cpu_seconds() < $end;) {
        $replaced = str_replace('ab', 'ba', $text); // str_replace
        $found = in_array('absent', $list); // in_array
    }
}

search(str_repeat('abc', 50000), range(1, 50000));
