<?php
// Excimer is switched on for each request or batch, so that the very same process serves both
// halves of a pair: two PHP processes can differ in speed by more than a profiler costs.

function excimer_begin(int $rate): ExcimerProfiler
{
    $profiler = new ExcimerProfiler();
    // CPU-time timers fire on the scheduler's tick only, which is often below the rate asked for.
    $profiler->setEventType(EXCIMER_REAL);
    $profiler->setPeriod(1 / $rate);
    $profiler->start();
    return $profiler;
}

function excimer_end(ExcimerProfiler $profiler): void
{
    $profiler->stop();
    file_put_contents('/dev/null', $profiler->getLog()->formatCollapsed());
}

if (isset($_SERVER['HTTP_X_EXCIMER_RATE'])) {
    register_shutdown_function('excimer_end', excimer_begin((int) $_SERVER['HTTP_X_EXCIMER_RATE']));
}
