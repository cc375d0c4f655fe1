<?php
// Allocates, throws, collects and waits, for ever. Each round prints a sum, which must never change.

class Link { public $next; public $text; }

function round_sum(): int
{
    $sum = 0;
    for ($i = 0; $i < 300; $i++) {
        $link = new Link();
        [$link->next, $link->text] = [$link, str_repeat('x', $i) . $i];
        try {
            throw new RuntimeException($link->text);
        } catch (RuntimeException $caught) {
            $sum += crc32($caught->getMessage());
        }
    }
    gc_collect_cycles();
    return $sum;
}

$kept = new Link();
while (true) {
    $kept->text = round_sum();
    echo $kept->text, ' ', time_nanosleep(0, 1000000) === true ? 'slept' : 'woken', "\n";
}
