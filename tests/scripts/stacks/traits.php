<?php
require __DIR__ . '/parts/probe.php';

trait Greets
{
    public function greet() { probe(); }
}

class Host
{
    use Greets;
}

class Guest
{
    use Greets;
}

foreach ([new Host(), new Guest()] as $person) {
    $person->greet();
}
