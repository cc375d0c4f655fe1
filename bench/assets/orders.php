<?php
// A heap of many small objects: orders in batches, each with a customer that it shares and a short chain of others.
// The first line of input builds it; an empty line of output says that it is done.
ini_set('memory_limit', '-1');
gc_disable();

class Customer
{
    public function __construct(public string $name) {}
}

class Order
{
    public $customer;
    public $previous;
}

class Ledger
{
    public static $batches = [];
}

while (fgets(STDIN) !== false) {
    $customers = array_map(fn($n) => new Customer("customer $n"), range(0, intdiv(@OBJECTS@, 100)));
    mt_srand(1);
    for ($n = count($customers), $order = null; $n < @OBJECTS@; $n++) {
        [$previous, $order] = [$order, new Order()];
        $order->customer = $customers[mt_rand(0, count($customers) - 1)];
        $order->previous = $n % 10 ? $previous : null;
        Ledger::$batches[intdiv($n, 1000)][] = $order;
    }
    echo "\n";
}
