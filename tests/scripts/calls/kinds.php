<?php
// Makes calls in every way that PHP has. Each function counts its own, and the counts are printed as folded stacks.

$seen = [];
define('LATE', mt_rand(1, 1));

function fib($n) {
    @$GLOBALS['seen']['fib']++;
    return $n < 2 ? $n : fib($n - 1) + fib($n - 2);
}

function deep($n) {
    @$GLOBALS['seen']['deep']++;
    return $n ? deep($n - 1) + 1 : 0;
}

function compare($a, $b) {
    @$GLOBALS['seen']['compare']++;
    return $a <=> $b;
}

function step($n) {
    @$GLOBALS['seen']['step']++;
    return $n + 1;
}

function numbers($count) {
    @$GLOBALS['seen']['numbers']++;
    for ($i = 0; $i < $count; $i = step($i)) yield $i;
}

function chained() {
    @$GLOBALS['seen']['chained']++;
    yield from numbers(3);
    try {
        yield from numbers(4);
    } finally {
        step(0);
    }
}

function fail($depth) {
    @$GLOBALS['seen']['fail']++;
    if ($depth) return fail($depth - 1);
    throw new RuntimeException;
}

function in_fiber($turns) {
    @$GLOBALS['seen']['in_fiber']++;
    while ($turns--) {
        step(0);
        Fiber::suspend();
        @$GLOBALS['seen']['Fiber::suspend']++;
    }
}

function defaults($first = LATE, $second = 2) {
    @$GLOBALS['seen']['defaults']++;
}

class Magic {
    function __call($name, $arguments) { @$GLOBALS['seen']['Magic::__call']++; }
    function __get($name) { @$GLOBALS['seen']['Magic::__get']++; }
    function __toString() { @$GLOBALS['seen']['Magic::__toString']++; return ''; }
    function __destruct() { @$GLOBALS['seen']['Magic::__destruct']++; }
}

function last() {
    @$GLOBALS['seen']['last']++;
    foreach ($GLOBALS['seen'] as $name => $count) echo "$name $count\n";
}

// Often enough for the tracing JIT to compile it.
function round_of_calls($round) {
    @$GLOBALS['seen']['round_of_calls']++;
    fib(5);
    $list = [$round % 3, 2, 1, 0];
    usort($list, 'compare');
    @$GLOBALS['seen']['usort']++;
    array_map('step', $list);
    foreach (chained() as $number) step($number);
    foreach (chained() as $number) if ($number == 3) break;
    try {
        fail(3);
    } catch (RuntimeException $e) {
        step(0);
    }
    $magic = new Magic;
    $magic->missing($magic->absent, implode(',', [$magic]));
    call_user_func_array([$magic, 'missing'], $list);
    md5((string) $round);
    @$GLOBALS['seen']['md5']++;
    if (class_exists('Fiber', false)) {
        $fiber = new Fiber('in_fiber');
        for ($fiber->start(3); !$fiber->isTerminated(); $fiber->resume()) step(0);
    }
}

for ($round = 0; $round < 200; $round++) round_of_calls($round);
deep(3000);
if (PHP_VERSION_ID >= 80000) eval('defaults(second: 3); defaults(second: 4);');
register_shutdown_function('last');
