<?php
// Spins under 3,000 functions whose names take 2.7 MB, and then under 1,010 calls of one.
require __DIR__ . '/burn.php';

function dive(int $depth) { $depth ? dive($depth - 1) : burn(0.02); }

$stem = str_repeat('f', 900);
for ($n = 0; $n < 3000; $n++) {
    $next = $n % 100 == 99 ? 'burn(0.01)' : $stem . ($n + 1) . '()';
    eval("function $stem$n() { $next; }");
}
for ($n = 0; $n < 3000; $n += 100) {
    ($stem . $n)();
}
dive(1010);
