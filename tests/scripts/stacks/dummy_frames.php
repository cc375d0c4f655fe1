<?php
// The engine calls these by itself, from the middle of an opcode.
require __DIR__ . '/parts/probe.php';

function on_error() { probe(); }

class Doomed
{
    public function __toString() { return probe(); }

    public function __destruct() { probe(); }
}

set_error_handler('on_error');
echo $undefined;
$doomed = new Doomed();
echo "$doomed";
$doomed = null;
