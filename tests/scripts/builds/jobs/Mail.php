<?php
namespace App\Jobs;

class Mail
{
    function handle() { spin(300); }
}
