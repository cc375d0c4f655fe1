<?php
// Fills Audit::$seen with 12 MB, and then does what its argument, or its URL's query, names.

final class Audit
{
    public static $seen = [];

    public static function fill(): void
    {
        for ($n = 0; $n < 3000; $n++) {
            self::$seen[] = str_repeat('x', 4000) . $n; // hoard
        }
    }
}

function last_straw(): void
{
    for ($straws = []; ; ) {
        $straws[] = str_repeat('y', 1 << 20);
    }
}

function descend(int $depth): int
{
    return 1 + descend($depth + 1);
}

$mode = $argv[1] ?? $_SERVER['QUERY_STRING'];
if ($mode === 'recurse') {
    descend(0);
}
if ($mode !== 'small') {
    Audit::fill();
}
if ($mode === 'limit') {
    last_straw();
}
if ($mode === 'leap') {
    $all = array_fill(0, 1 << 24, 0);
}
if ($mode === 'explode') {
    $parts = explode(',', str_repeat('ab,', 100000));
}
echo "filled\n";
if ($mode === 'wait') {
    fgets(STDIN);
}
// Churns the allocator, and shows that it runs, until it is killed.
for ($round = 0; $mode === 'churn'; $round++) {
    $junk = [str_repeat('z', 10 + $round % 5000), new stdClass];
    if ($round % 100000 === 0) {
        echo '.';
    }
}
