<?php
namespace App\Jobs;

class Resize
{
    function handle() { usleep(5000); }
}
