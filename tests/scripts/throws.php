<?php
// Throws in each way that PHP can, and prints what it counted, as folded stacks' ends.

class Declined extends Exception {}

function charge() { throw new Declined; }
function divide(int $by) { return intdiv(1, $by); }
function modulo(int $by) { return 1 % $by; }
function sorted() { $list = [2, 1]; usort($list, 'charge'); }

$counts = [];
foreach (['charge' => 30, 'divide' => 20, 'modulo' => 10, 'sorted' => 5] as $function => $times) {
    for ($i = 0; $i < $times; $i++) {
        try {
            $function(0);
        } catch (Throwable $thrown) {
            $stack = implode(';', array_reverse(array_column($thrown->getTrace(), 'function')));
            $key = __FILE__ . ";$stack;[throw " . get_class($thrown) . ']';
            $counts[$key] = ($counts[$key] ?? 0) + 1;
        }
    }
}
foreach ($counts as $key => $count) {
    echo "$key $count\n";
}
