<?php
// The PHP that threads.c runs from the start.
require __DIR__ . '/../burn.php';
require __DIR__ . '/gate.php';

function early() { burn(0.4); }

early();
// PHP must outlast the other threads.
while (!file_exists(getenv('DONE_FILE'))) {
    usleep(1000);
}
