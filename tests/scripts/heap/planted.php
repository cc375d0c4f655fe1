<?php
// Puts 8 MB behind the one holder that its argument names, and ends; or recurses until the limit.

class Bus
{
    public static $listeners = [];
}

class Node
{
    public $parent;
    public $children = [];
    public $attributes;
}

function rows(): array
{
    return array_map(function ($n) { return str_repeat('r', 4000) . $n; }, range(1, 2000));
}

function read() { $buffer = rows(); yield 1; return $buffer; }
function pause() { $pending = rows(); Fiber::suspend(); return $pending; }
function ping(int $n) { $line = str_repeat('p', 4000) . $n; return pong($n) . $line; }
function pong(int $n) { $rest = str_repeat('q', 1000) . $n; return ping($n + 1) . $rest; }

function tree(int $depth, ?Node $parent): Node
{
    $node = new Node();
    [$node->parent, $node->attributes] = [$parent, str_repeat('a', 4000)];
    for ($n = 0; $n < 2 && $depth > 0; $n++) {
        $node->children[] = tree($depth - 1, $node);
    }
    return $node;
}

gc_disable();
switch ($argv[1]) {
    case 'closure':
        foreach (rows() as $row) {
            Bus::$listeners[] = function () use ($row) {}; // listener
        }
        break;
    case 'generator':
        ($reader = read())->current();
        break;
    case 'fiber':
        ($task = new Fiber('pause'))->start();
        break;
    case 'cycle':
        tree(10, null);
        break;
    case 'recursion':
        ping(0);
}
