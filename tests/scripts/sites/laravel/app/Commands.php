<?php
namespace App;

use Illuminate\Support\Facades\DB;

class Commands extends \Illuminate\Foundation\Console\Kernel
{
    protected function commands()
    {
        $this->command('fill', function () {
            touch(base_path('jobs.sqlite'));
            DB::statement('CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, queue, payload, attempts, reserved_at INT, available_at INT, created_at)');
            DB::transaction(function () {
                for ($round = 0; $round < 5; $round++) {
                    array_map('dispatch', [new Jobs\Resize, new Jobs\Mail, new Jobs\Mail, new Jobs\Mail, new Jobs\Charge]);
                }
            });
        });
    }
}
