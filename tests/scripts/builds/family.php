<?php
// Past the gate, works in a fork if this PHP has pcntl, and in a new PHP that a shell execs.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function forked() { burn(0.2); }
function parent_again() { burn(0.2); }

if (function_exists('pcntl_fork')) {
    if (pcntl_fork() === 0) {
        forked();
        exit;
    }
    pcntl_wait($status);
}
passthru('exec ' . implode(' ', array_map('escapeshellarg', [PHP_BINARY, '-n', __DIR__ . '/named.php', 'execed', '0.2'])));
parent_again();
