<?php
// Allocates in Fibers that switch inside callbacks, and ends with one that runs into memory_limit.
ini_set('display_errors', '0');
ini_set('log_errors', '0');

function in_fiber(int $n) {
    $text = '';
    for ($i = 0; $i < 50; $i++) $text .= implode(array_map(fn($x) => str_repeat(Fiber::suspend($x), 3000), [$n]));
    return $text;
}

$fibers = array_map(fn() => new Fiber('in_fiber'), range(0, 4));
foreach ($fibers as $n => $fiber) $fiber->start($n);
for ($i = 0; $i < 50; $i++) foreach ($fibers as $fiber) $fiber->resume(chr(65 + $i));
echo md5(implode(array_map(fn($fiber) => $fiber->getReturn(), $fibers))), "\n";

register_shutdown_function(function () {
    (new Fiber(fn() => print(strlen(str_repeat('z', 50000)) . "\n")))->start();
});
(new Fiber(fn() => str_repeat('x', 1 << 30)))->start();
