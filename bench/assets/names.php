<?php
// Each batch runs 100,000 functions with new names, in chains of fifty that last 0.6 ms.
ini_set('memory_limit', '-1');
function spin($value) { for ($end = hrtime(true) + 600000; hrtime(true) < $end;); return $value; }

for ($n = 0; fgets(STDIN) !== false; print "\n") {
    for ($chain = 0; $chain < 2000; $chain++) {
        for ($link = 0, $next = 'spin'; $link < 50; $link++, $next = 'f' . $n++) {
            eval("function f$n(\$value) { return $next(\$value + 1); }");
        }
        $next(0) === 50 or throw new Exception('a wrong answer');
    }
}
