<?php
// Plants one string behind each sort of holder. Each has a size of its own, which is printed with its holder's name.
require __DIR__ . '/rest.php';

function payload(string $holder): string
{
    static $pages = 20;
    $pages += 4;
    echo $holder, '=', $pages * 4096, "\n";
    // With its header and its NUL, it fills those pages.
    return str_repeat('x', $pages * 4096 - 32);
}

class Entry
{
    public $next;
    private $note;

    public function __construct($note) { $this->note = $note; }
    public function bound() { return function () { return $this; }; }
    public function __invoke() {}
}

class Audit
{
    public static $seen = [];
}

class Inheritor extends Audit {}

function remember($value)
{
    static $cache;
    $cache = $value;
}

function capture($captured) { return function () use ($captured) { return $captured; }; }
function share($shared) { return function () use (&$shared) { return $shared; }; }
function memoize($captured)
{
    return function (string $holder) use ($captured) { static $cache; $cache = payload($holder); return $captured; };
}
function produce(string $holder) { $buffer = payload($holder); yield 1; return $buffer; }
function delegate() { yield from produce('delegate'); }
function iterate() { foreach ([payload('generator loop')] as $key => $_) { unset($_); yield $key; } }
function pause() { $local = payload('fiber'); Fiber::suspend(); return $local; }

function plant()
{
    global $closure, $bound, $generator, $outer, $looping, $fiber, $map, $key, $weak, $dynamic, $stream, $reference;
    global $arrayObject, $arrayIterator, $storage, $fixed, $queue, $heap, $priorities, $wrapped, $keyed, $huge;
    global $sharing, $memoized, $ghost, $proxy, $pending;

    Audit::$seen[] = new Entry(payload('static property'));
    remember(payload('static variable'));
    define('BLOB', payload('constant'));
    $closure = capture(payload('closure'));
    $sharing = share(payload('captured by reference'));
    ($memoized = memoize(payload('beside a static')))('static of a closure');
    $bound = (new Entry(payload('bound object')))->bound();
    ($generator = produce('generator'))->current();
    ($outer = delegate())->current();
    ($looping = iterate())->current();
    $dynamic = new stdClass();
    $dynamic->extra = payload('dynamic property');
    $keyed = [payload('key') => 1];
    $huge = [str_repeat('h', 3 << 20), str_repeat('h', 3 << 20)];
    $target = payload('reference');
    $reference = [&$target];

    $arrayObject = new ArrayObject([payload('ArrayObject')]);
    $arrayIterator = new ArrayIterator([payload('ArrayIterator')]);
    $storage = new SplObjectStorage();
    $storage[new Entry(payload('SplObjectStorage key'))] = payload('SplObjectStorage');
    $fixed = SplFixedArray::fromArray([1, payload('SplFixedArray')]);
    $queue = new class extends SplQueue {};
    $queue[] = 1;
    $queue[] = payload('SplQueue');
    $heap = new SplMinHeap();
    $heap->insert('a');
    $heap->insert(payload('SplHeap'));
    $priorities = new SplPriorityQueue();
    $priorities->insert('a', 2);
    $priorities->insert(payload('SplPriorityQueue'), 1);
    $wrapped = new IteratorIterator(new ArrayIterator([payload('unknown class')]));
    $stream = stream_context_create(['http' => ['content' => payload('resource')]]);
    if (class_exists('WeakMap')) {
        $map = new WeakMap();
        $map[$key = new Entry(payload('weak key'))] = payload('WeakMap');
        $weak = WeakReference::create($key);
    }
    if (class_exists('Fiber')) {
        ($fiber = new Fiber('pause'))->start();
    }
    if (PHP_VERSION_ID >= 80400) {
        $class = new ReflectionClass(Entry::class);
        $ghost = $class->newLazyGhost(capture(payload('lazy ghost')));
        $pending = $class->newLazyProxy([new Entry(payload('lazy proxy')), 'bound']);
        $proxy = $class->newLazyProxy(function () { return new Entry(payload('initialized proxy')); });
        $class->initializeLazyObject($proxy);
    }

    set_error_handler(new Entry(payload('replaced handler')));
    set_error_handler(null);
    set_exception_handler(capture(payload('exception handler')));
    spl_autoload_register(capture(payload('autoloader')));
    register_shutdown_function('strlen', payload('shutdown function'));

    gc_disable();
    $cycle = new Entry(payload('cycle'));
    $cycle->next = $cycle;
    $loop = [payload('array cycle')];
    $loop[] = &$loop;
}

function wait($argument)
{
    $local = payload('local');
    ob_start(null, strlen(payload('output buffer')));
    rest();
    return [$local, $argument, func_get_args()];
}

plant();
foreach ([payload('loop')] as $position => $_) {
    unset($_);
    wait(payload('argument'), payload('extra argument'));
}
