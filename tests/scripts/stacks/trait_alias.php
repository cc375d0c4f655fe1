<?php
require __DIR__ . '/parts/probe.php';

trait Greets
{
    public function greet() { probe(); }
}

class Host
{
    use Greets { greet as welcome; }
}

foreach (['greet', 'welcome'] as $method) {
    (new Host())->$method();
}
