<?php
// Prints its variables as `dump --locals` should show them, by PHP's own view of them, then waits for stdin.
function show($value, array $path = [])
{
    if (is_string($value)) {
        $hex = function ($match) { return sprintf('\x%02x', ord($match[0])); };
        $text = preg_replace_callback('/[\x00-\x1f\xff]/', $hex, str_replace('"', '\"', substr($value, 0, 200)));
        return "\"$text\"" . (strlen($value) > 200 ? '…(' . strlen($value) . ' bytes)' : '');
    }
    if (is_resource($value)) return 'resource#' . (int) $value;
    if ($value instanceof UnitEnum) return get_class($value) . "::$value->name";
    if (!is_array($value) && !is_object($value)) return strtolower(var_export($value, true));
    if (is_object($value) && in_array($value, $path, true)) return '*RECURSION*';

    $all = (array) $value;
    // Before 8.1, PHP lists inherited properties last, though it stores them first.
    if ($value instanceof Order) $all = array_replace(["\0Base\0id" => null, "\0*\0tags" => null], $all);
    $shown = array_slice($all, 0, count($path) < 3 ? 20 : 0, true);
    $parts = [];
    foreach ($shown as $key => $item) {
        $label = is_object($value) ? preg_replace('/.*\x00/', '', $key) . ': ' : show($key) . ' => ';
        $parts[] = (array_values($shown) === $shown ? '' : $label) . show($item, array_merge($path, [$value]));
    }
    if (count($shown) < count($all)) $parts[] = is_array($value) ? '…(' . count($all) . ' in all)' : '…';
    $parts = implode(', ', $parts);
    return is_array($value) ? "[$parts]" : get_class($value) . '#' . spl_object_id($value) . " {{$parts}}";
}

function expect(array $variables)
{
    foreach ($variables as $name => $value) echo is_int($name) ? "#$name" : "\$$name", ' = ', show($value), "\n";
}

class Base { private $id = 1; protected $tags = ['a']; public static $count = 0; }

class Order extends Base
{
    private $id = 2;
    public $self;
    public $dropped = 3;

    public function hold($name, &$total)
    {
        [$null, $yes, $no, $int, $float] = [null, true, false, -PHP_INT_MAX, 2.5];
        $hostile = "a\"\n\x1b[2J\0\xff";
        $long = str_repeat('x', 100000);
        $list = range(1, 1000);
        $holes = range(0, 4);
        unset($holes[1], $this->dropped);
        $map = ['k' => 1, -7 => [], 'gone' => 0, 'ref' => &$total];
        unset($map['gone']);
        $deep = [[[[[1]]]]];
        $dynamic = (object) ['x' => 1];
        $this->self = $this;
        $stream = STDIN;
        $suit = PHP_VERSION_ID < 80100 ? null : eval('enum Suit { case Hearts; } return Suit::Hearts;');
        $unset = 1;
        unset($unset);
        expect(['this' => $this] + compact(
            'name', 'total', 'null', 'yes', 'no', 'int', 'float', 'hostile', 'long', 'list', 'holes', 'map', 'deep',
            'dynamic', 'stream', 'suit'
        ) + [3 => func_get_arg(2)]);
        pause();
    }
}

function pause()
{
    $loop = [1];
    $loop[] = &$loop;
    echo "at the gate\n";
    fgets(STDIN);
}

$sum = 41;
(new Order)->hold('first', $sum, 'extra');
