<?php
namespace App\Jobs;

class Mail implements \Illuminate\Contracts\Queue\ShouldQueue
{
    public function handle() { usleep(1000); }
}
