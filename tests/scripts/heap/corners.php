<?php
// Rests with the engine in as many odd states as it has at once, and with no garbage.
require __DIR__ . '/rest.php';

/** A string that is in the heap, and counted. */
function text(): string { return str_repeat('t', mt_rand(30, 60)); }

trait Counts
{
    public static $count = ['a' => 1];
    public function count() { static $calls = []; $calls[] = text(); }
}

class Base implements IteratorAggregate
{
    use Counts;

    const LIST = [self::NAME, PHP_EOL];
    const NAME = 'base';
    /** Hidden by the child's. */
    private $own;
    protected $later = self::LIST;

    public function __construct() { $this->own = text(); }
    public function __get($name) { return $name == 'outer' ? $this->inner : $this->missing(text(), [text()]); }
    public function __call($name, $arguments) { return unwind(); }
    public function getIterator(): Iterator { yield text() => text(); }
}

class Child extends Base
{
    private $own = [];
    public $gone = 1;
}
class_alias('Child', 'Alias');

class Last
{
    public function __destruct() { usort($GLOBALS['pair'], function () { return nested(); }); }
}

function unwind()
{
    $last = new Last();
    try {
        throw new RuntimeException(text(), 0, new Error(text()));
    } finally {
        extract(['extra' => text()]);
        ${'made' . 1} = [text()];
    }
}

function interrupted() { return max(text(), [text()], yield text()); }
function leaf() { yield text(); }
function branch($leaf) { yield from $leaf; }
function listed() { yield from [text(), text()]; }
function running() { $mine = text(); yield eval('$evaluated = text(); return deepest(text());'); }

function nested()
{
    foreach (new Child() as $key => $value) {
        $list = [text(), text()];
        foreach ($list as &$element) {
            switch (text()) {
                case 'x' . text():
                    break;
                default:
                    return [text(), "$key and {$value}" . @new ArrayObject([text()], branch(running())->current())];
            }
        }
    }
}

function deepest(...$rest)
{
    echo implode(' ', array_column(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS), 'line'));
    rest();
}

$child = new Child();
$child->count();
unset($child->gone);
$cast = (array) $child;
$object = (object) ['a' => text(), 5 => text(), text() => [text()]];
$shared = (array) $object;
$sparse = [PHP_INT_MAX => text(), -1 => text(), 1 << 40 => $object];
$packed = [text(), text(), text()];
unset($packed[1]);
$pair = [text(), text()];
$anonymous = new class (text()) extends ArrayObject {
    public function __construct($text) { parent::__construct([$text]); $this->own = $text; }
    public $own;
};
$callables = [Closure::fromCallable('strlen'), Closure::fromCallable([$child, 'count']), Closure::fromCallable([$child, 'no'])];
$evaluated = eval('return function () use (&$packed) { static $kept = [1]; return function () {}; };');
$leaf = leaf();
$generators = [interrupted(), branch($leaf), branch($leaf), listed(), leaf()];
array_map(function ($generator) { $generator->current(); }, array_slice($generators, 0, 4));
iterator_to_array($generators[] = leaf());
$natives = [
    new DateTime(), new DateInterval('P1D'), new ReflectionMethod('Child', 'count'), new ReflectionObject($child),
    new SplTempFileObject(), new LimitIterator(new ArrayIterator([text()])), new SplStack(), new SplFixedArray(0),
    new SplMinHeap(), new SplObjectStorage(), new MultipleIterator(), fopen('php://memory', 'w'), hash_init('md5'),
    new RecursiveIteratorIterator(new RecursiveArrayIterator([[text()]])), unserialize(serialize([$object, $object])),
];
fclose($natives[] = fopen('php://memory', 'w'));
preg_match('/(?<name>t+)/', text(), $matches);
strtok(text(), 'x');
ini_set('user_agent', text());

if (PHP_VERSION_ID >= 80100) {
    $modern = eval('
        enum Suit: string { case Hearts = "h"; const FIRST = self::Hearts; }
        #[Attribute(Attribute::TARGET_ALL)]
        class Typed {
            public static ?array $list = null;
            public function __construct(public array $a, public array|Typed $b, public readonly Suit $c = Suit::FIRST) {}
        }
        function named(...$all) { yield; }
        $typed = new Typed([text()], []);
        $typed->b = &$typed->a;
        Typed::$list = &$typed->a;
        $fibers = [new Fiber("text"), new Fiber("text"), new Fiber(fn() => branch((fn() => yield Fiber::suspend())())->current())];
        $fibers[1]->start();
        $fibers[2]->start();
        return [$typed, $fibers, Suit::from("h"), named(first: text()), text(...), WeakReference::create(new stdClass())];
    ');
}
if (PHP_VERSION_ID >= 80400) {
    $hooked = eval('
        class Hooked {
            public string $virtual { get { static $seen; return $seen = text(); } }
            public string $backed { set => $value . text(); }
        }
        $hooked = new Hooked();
        $hooked->backed = $hooked->virtual;
        $class = new ReflectionClass("Hooked");
        $proxy = $class->newLazyProxy(fn() => new Hooked());
        $proxy->backed = "";
        return [$hooked, $proxy, $class->newLazyGhost(fn() => $hooked)];
    ');
}
$descend = function () use ($child) { $child->outer; };
if (!class_exists('Fiber')) {
    $descend();
}
(new Fiber(function ($held) use ($descend) { (new Fiber('array_map'))->start($descend, [text()]); }))->start(text());
