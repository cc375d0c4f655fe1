<?php
// Allocates for as long as it has probes, and prints how long that was. Then it works at full speed.
require __DIR__ . '/../alloc/probed.php';
require __DIR__ . '/../burn.php';

function slowed() {
    do {
        for ($i = 0; $i < 200; $i++) {
            $text = str_repeat('s', $i);
        }
    } while (probed() === 'probed');
}
function unslowed() { burn(0.4); }

$start = microtime(true);
slowed();
echo microtime(true) - $start;
unslowed();
