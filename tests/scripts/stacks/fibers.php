<?php
require __DIR__ . '/parts/probe.php';

function task()
{
    probe();
    Fiber::suspend();
    (new Fiber('nested'))->start();
}

function nested() { probe(); }
function resume(Fiber $fiber) { $fiber->resume(); }

$fiber = new Fiber('task');
$fiber->start();
resume($fiber);
