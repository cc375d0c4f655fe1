<?php
require __DIR__ . '/parts/probe.php';

enum Suit
{
    case Hearts;

    public function colour() { probe(); }
}

Suit::Hearts->colour();
