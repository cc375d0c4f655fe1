<?php
// jobs.php KIND: a worker. It prints how long each call took by its own clock, in microseconds, under the row's name.
namespace App\Jobs;

$lengths = [];

function timed($name, $call)
{
    $start = hrtime(true);
    try {
        $call();
    } catch (\RuntimeException $expected) {
    }
    $GLOBALS['lengths'][$name][] = (hrtime(true) - $start) / 1000;
}

function spin($microseconds) { for ($end = hrtime(true) + 1000 * $microseconds; hrtime(true) < $end;) {} }

function quick() { spin(1); }
function small() { spin(300); }
function big($depth = 2) { $depth ? big($depth - 1) : usleep(5000); }

spl_autoload_register(function ($class) { require __DIR__ . '/jobs/' . substr(strrchr($class, '\\'), 1) . '.php'; });

function serve($request, $fallback) { spin(300); }

function suspended() { spin(300); \Fiber::suspend(); spin(300); }

for ($round = 0; $round < 20; $round++) {
    switch ($argv[1]) {
        case 'functions':
            timed('App\Jobs\big', function () { big(); });
            for ($turn = 0; $turn < 10; $turn++) {
                timed('App\Jobs\small', function () { small(); });
            }
            break;
        case 'classes':
            foreach ([Mail::class, Resize::class, Mail::class, Charge::class] as $class) {
                $job = new $class;
                timed("$class::handle", function () use ($job) { $job->handle(); });
            }
            break;
        case 'named':
            $request = (object) ['server' => ['REQUEST_URI' => "/user/$round?token=secret"]];
            timed('/user/{n}', function () use ($request) { serve($request, 'unused'); });
            timed('cleanup', function () { serve(null, 'cleanup'); });
            break;
        case 'burst':
            for ($turn = 0; $turn < ($round ? 1 : 600); $turn++) {
                timed('App\Jobs\quick', function () { quick(); });
            }
            break;
        case 'secret':
            timed('{hash}', function () { serve(null, 'Xk3_vQ-pLm9zTr_Wb7-YhNcE2uA_sDfG'); });
            break;
        case 'fibers':
            $fibers = [];
            for ($turn = 0; $turn < 3; $turn++) {
                $fibers[] = $fiber = new \Fiber(function () { timed('App\Jobs\suspended', function () { suspended(); }); });
                $fiber->start();
            }
            usleep(5000);
            foreach ($fibers as $fiber) {
                $fiber->resume();
            }
    }
}
// Not every build has json_encode().
$row = function ($name, $calls) { return '"' . addslashes($name) . '": [' . implode(',', $calls) . ']'; };
echo '{', implode(',', array_map($row, array_keys($lengths), $lengths)), '}';
