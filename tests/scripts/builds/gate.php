<?php
// Says that it is ready, then keeps a CPU partly busy until stdin is closed. That gives phpbpf the
// samples that make it look at a process, and lets a test wait until it has.

function gate()
{
    $stdin = fopen('php://stdin', 'r');
    stream_set_blocking($stdin, false);
    file_put_contents('php://stdout', "at the gate\n");
    while (fread($stdin, 64) !== false && !feof($stdin)) {
        for ($i = 0; $i < 50000; $i++);
        usleep(2000);
    }
}

gate();
