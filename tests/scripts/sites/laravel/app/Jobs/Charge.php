<?php
namespace App\Jobs;

class Charge implements \Illuminate\Contracts\Queue\ShouldQueue
{
    public function handle() { throw new \RuntimeException('declined'); }
}
