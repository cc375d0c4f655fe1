<?php
// system_calls.php SECONDS: spends that long in each of two lines whose time is mostly the kernel's.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function reads($end)
{
    for ($random = fopen('/dev/urandom', 'r'); cpu_seconds() < $end;) {
        $bytes = fread($random, 1 << 20); // read
    }
}

function faults($end, $big)
{
    while (cpu_seconds() < $end) {
        $length = strlen($big . 'x'); // copy
    }
}

reads(cpu_seconds() + $argv[1]);
$big = str_repeat('x', 8 << 20);
faults(cpu_seconds() + $argv[1], $big);
