<?php
// Uses objects in known ways, until stdin is closed or for one short request.

namespace Shop;

class Record
{
    private $thrice = 1;

    public function look()
    {
        return $this->thrice + $this->thrice + $this->thrice;
    }
}

class Order extends Record
{
    public $once = 2;
    public $never = 3;
    public $written = 4;
}

class Brief
{
    public $used = 1;
    public $never = 2;
}

class Tenant
{
    public $first = 1;
    public $second = 2;
}

function read($order)
{
    return $order->look() + $order->once;
}

function write($order)
{
    $order->written = 5;
}

function steady()
{
    static $orders;
    $orders = $orders ?: [new Order(), new Order(), new Order()];
    for ($i = 0; $i < 3000; $i++) {
        read($orders[$i % 3]);
        write($orders[$i % 3]);
    }
}

function brief()
{
    $brief = new Brief();
    usleep(1000);
    return $brief->used ? spl_object_id($brief) : 0;
}

// PHP's allocator hands out the block that was freed last, and the store does the same with handles.
function tenant()
{
    $tenant = new Tenant();
    for ($i = 0; $i < 20; $i++) {
        $tenant->second += $tenant->first++;
    }
    return spl_object_id($tenant);
}

function reuse()
{
    if (brief() !== tenant()) {
        exit(1);
    }
}

if (PHP_SAPI !== 'cli') {
    for ($round = 0; $round < 30; $round++) {
        steady();
    }
    exit("done\n");
}
stream_set_blocking(STDIN, false);
echo "ready\n";
while (fread(STDIN, 64) !== false && !feof(STDIN)) {
    ('Shop\\' . $argv[1])();
}
echo "done\n";
