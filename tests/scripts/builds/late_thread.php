<?php
// The PHP that threads.c runs in a thread that it starts once stdin is closed.
require __DIR__ . '/../burn.php';

function late() { burn(0.4); }

late();
