<?php
// Takes every path through the allocator between two marks, and prints memory_get_usage() at each.
// The argument is how many times the loops go round.

class Item { public $next, $name; }

function small(int $n) {
    $head = null;
    for ($i = 0; $i < $n; $i++) {
        $item = new Item;
        [$item->next, $item->name] = [$head, [$i, "item $i"]];
        $head = $i % 4 ? $item : $head;
    }
    return $head;
}

function every_size(int $n) {
    $kept = [];
    for ($size = 1; $size < 20000; $size += 1 + intdiv($size * 10, $n)) {
        $kept[$size % 31] = str_repeat('s', $size);
    }
    return $kept;
}

// Grows a block from small to large to huge, in place and not, and shrinks another.
function resized(int $n) {
    $text = '';
    for ($i = 0; $i < $n; $i++) $text .= 'seven b';
    for ($i = 0; $i < 12; $i++) $text .= str_repeat('r', 300000);
    return [$text, sprintf('%s', str_repeat('p', 5000)), addslashes(str_repeat("a'", 900))];
}

function huge() {
    $dropped = str_repeat('d', 5 << 20);
    return str_repeat('h', 3 << 20); // huge
}

function cycles(int $n) {
    for ($i = 0; $i < $n; $i++) {
        $item = new Item;
        $item->next = $item;
    }
    gc_collect_cycles();
}

function work(int $n) {
    cycles($n);
    return [small($n), every_size($n), resized($n), huge()];
}

function main(int $n) {
    $before = memory_get_usage(); // before
    $kept = work($n);
    $after = memory_get_usage(); // after
    echo "$before $after\n";
}

main((int) ($argv[1] ?? 200));
