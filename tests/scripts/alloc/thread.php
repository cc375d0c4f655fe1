<?php
// For builds/threads.c. The first thread waits until stdin is closed, and the other starts then.
function on_thread() { return str_repeat('t', 300000); }

file_put_contents('php://stdout', "at the gate\n");
file_get_contents('php://stdin');
$kept = on_thread();
$usage = memory_get_usage(); // after
file_put_contents('php://stdout', "holds $usage\n");
