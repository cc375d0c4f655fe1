<?php
namespace App\Jobs;

class Charge
{
    function handle() { throw new \RuntimeException; }
}
