<?php
require __DIR__ . '/parts/probe.php';

class Maker
{
    public function make($which)
    {
        return $which ? function () {
            probe();
        } : static function () {
            probe();
        };
    }
}

// Each closure is freed before the next is made, so they share an address.
foreach ([true, false] as $which) {
    (new Maker())->make($which)();
}
