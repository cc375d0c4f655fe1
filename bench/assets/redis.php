<?php
// Makes 5,000 calls to Redis for each line of input, from 20 frames deep. Arithmetic between them sets their rate.
function fetch(Redis $redis, int $id) { return $redis->get("user:$id:profile"); }
function descend(int $depth, Redis $redis, int $id) { return $depth ? descend($depth - 1, $redis, $id) : fetch($redis, $id); }

function batch(Redis $redis, int $work): int
{
    $start = hrtime(true);
    for ($i = 0; $i < 5000; $i++) {
        descend(20, $redis, $i);
        for ($j = 0; $j < $work; $j++);
    }
    return hrtime(true) - $start;
}

/** As much work as makes a batch last a quarter of a second, or none if it is that slow already. */
function calibrate(Redis $redis): int
{
    $median = function (int $work) use ($redis) {
        $times = array_map(fn () => batch($redis, $work), range(1, 5));
        sort($times);
        return $times[2];
    };
    $bare = $median(0);
    return max(0, intdiv(10000 * (250000000 - $bare), max(1, $median(10000) - $bare)));
}

$redis = new Redis;
$redis->connect('127.0.0.1', @PORT@);
while (fgets(STDIN) !== false) {
    $work ??= calibrate($redis);
    batch($redis, $work);
    echo "\n";
}
