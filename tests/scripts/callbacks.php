<?php
// callbacks.php SECONDS CASE...: spends that long in each way of going from C to PHP and back.
require __DIR__ . '/burn.php';

function digest(): string
{
    static $text;
    return md5($text = $text ?? str_repeat('x', 1 << 15));
}

function compare($a, $b): int { digest(); return $a <=> $b; }
function brief($a, $b): int { return $a <=> $b; }
function replace(array $match): string { sorting(); return $match[0]; }
function inner() { for ($i = 0; $i < 20; $i++) { yield digest(); } }
function outer() { yield from inner(); }
function descend(int $depth) { return $depth ? array_map('descend', [$depth - 1]) : generating(); }

function sorting() { $list = [5, 3, 8, 1, 9, 2]; usort($list, 'compare'); }
function briefly() { $list = range(1, 2000); shuffle($list); usort($list, 'brief'); }
function replacing() { preg_replace_callback('/b/', 'replace', 'abcb'); }
function generating() { foreach (outer() as $_) {} }
function in_fiber() { (new Fiber('sorting'))->start(); }
function deeply() { descend(400); }
function computing() { burn(0.01); }
function calling_kernel() { for ($i = 0; $i < 20; $i++) { file_get_contents('/dev/zero', false, null, 0, 1 << 16); } }

foreach (array_slice($argv, 2) as $case) {
    for ($end = cpu_seconds() + $argv[1]; cpu_seconds() < $end;) {
        $case();
    }
}
