<?php
namespace App\Jobs;

class Resize implements \Illuminate\Contracts\Queue\ShouldQueue
{
    public function handle() { usleep(20000); }
}
