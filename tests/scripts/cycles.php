<?php
// Makes garbage that only the collector frees, and prints the runs that PHP counted in each function.

class Node
{
    public $self;
}

class Switcher extends Node
{
    public function __destruct()
    {
        // A destructor may switch Fibers since PHP 8.4.
        if (PHP_VERSION_ID >= 80400) {
            $fiber = new Fiber(function () { Fiber::suspend(); });
            $fiber->start();
            $fiber->resume();
        }
    }
}

function litter(string $class, int $count)
{
    for ($i = 0; $i < $count; $i++) {
        $node = new $class;
        $node->self = $node;
    }
}

function automatic() { litter(Node::class, 60000); }

function requested()
{
    for ($i = 0; $i < 7; $i++) {
        litter(Switcher::class, 20);
        gc_collect_cycles();
        // With nothing left to look at, this is no run.
        gc_collect_cycles();
    }
}

foreach (['automatic', 'requested'] as $function) {
    $before = gc_status()['runs'];
    $function();
    echo $function, ' ', gc_status()['runs'] - $before, "\n";
}
