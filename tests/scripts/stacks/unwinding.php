<?php
require __DIR__ . '/parts/probe.php';

class Guard
{
    public function __destruct() { probe(); }
}

function fail() { throw new Exception(); }

function guarded()
{
    // The array is freed by the opcode that handles the exception.
    foreach ([new Guard()] as $key => $guard) {
        unset($guard);
        fail();
    }
}

try {
    guarded();
} catch (Exception $exception) {
}
