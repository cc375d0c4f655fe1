<?php
// names.php COUNT MICROSECONDS: runs that many functions from eval, each under a name of its own, and for that
// long. `rare` runs only before and after them.
require __DIR__ . '/../burn.php';

function spin(int $micros) { for ($end = hrtime(true) + 1000 * $micros; hrtime(true) < $end;); }
function rare() { burn(0.05); }

ini_set('memory_limit', '-1');
rare();
$next = 'spin';
for ($n = 1; $n <= $argv[1]; $n++) {
    eval("function f$n(\$micros) { $next(\$micros); }");
    // A chain of fifty, so that one sample meets as many names.
    $next = $n % 50 ? "f$n" : 'spin';
    if ($n % 50 == 0) {
        "f$n"((int) $argv[2]);
    }
}
rare();
echo "ran $argv[1]\n";
