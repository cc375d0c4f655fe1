<?php
namespace App\Model;

require __DIR__ . '/parts/probe.php';

function MixedCase()
{
    probe();
}

class Base
{
    public static function make()
    {
        new static();
    }

    public function __construct()
    {
        MixedCase();
    }
}

class Child extends Base
{
}

Child::make();
