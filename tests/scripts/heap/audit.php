<?php
// A heap with one of each thing that the views explain. It prints the id of its favourite entry.

class Entry
{
    public $note;

    public function __construct($note) { $this->note = $note; }
}

class Audit
{
    public static $seen = [];
}

class Order
{
    public $lines = [];
}

class Line
{
    public $order;
}

function entries(int $count)
{
    for ($i = 0; $i < $count; $i++) {
        Audit::$seen[] = new Entry(str_repeat('n', 990));
    }
}

function orders(int $count)
{
    for ($i = 0; $i < $count; $i++) {
        $order = new Order();
        $order->lines[] = $line = new Line();
        $line->order = $order;
    }
}

function wait($password, $attempts)
{
    fwrite(STDERR, "waiting\n");
    sleep(3600);
}

gc_disable();
orders(300);
entries((int) $argv[1]);
$favourite = Audit::$seen[7];
$sessions = [strrev('yek-terces') => str_repeat('s', 50000), 918273645 => $favourite];
$decoded = json_decode('{"' . strrev('ytreporp-terces') . '":"' . str_repeat('d', 40000) . '"}');
echo spl_object_id($favourite);

if (isset($argv[2])) {
    $markup = "</script><img src=x onerror=alert(1)>\"';\x1b[2J\xff\n";
    eval("class Bad\xff\u{202e} {}");
    $class = "Bad\xff\u{202e}";
    ${$markup} = new $class();
    ${$markup}->{$markup} = ["\0$markup" => str_repeat($markup, 5000)];
}
wait(strrev('eulav-terces'), 424242);
