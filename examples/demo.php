<?php
// Serves a toy shop on loopback and browses it for a few seconds, to have something to profile.
//
//     php examples/demo.php [SECONDS]

namespace Demo;

function fillDatabase(string $file): void
{
    $database = new \PDO("sqlite:$file");
    $database->exec('CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, description TEXT, price INTEGER)');
    $database->exec('CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, product INTEGER)');
    $numbers = 'WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d) ';
    $database->exec(sprintf($numbers, 200) . "INSERT INTO products
        SELECT n, 'Product ' || n, hex(randomblob(75)), n * 7919 % 10000 FROM numbers");
    $database->exec(sprintf($numbers, 500000) . 'INSERT INTO orders SELECT n, n % 50000, n % 200 + 1 FROM numbers');
}

function freeAddress(): string
{
    return stream_socket_get_name(stream_socket_server('tcp://127.0.0.1:0'), false);
}

function browse(string $address, float $seconds): int
{
    $end = microtime(true) + $seconds;
    $served = 0;
    for ($visit = 1; microtime(true) < $end; $visit++) {
        foreach (['/', '/products/' . ($visit % 200 + 1), "/customers/$visit/orders"] as $path) {
            // One fails if the server has yet to start.
            $served += (int) (@file_get_contents("http://$address$path") !== false);
        }
    }
    return $served;
}

if (!extension_loaded('pdo_sqlite')) {
    fwrite(STDERR, "The demo needs PHP's SQLite extension. On Debian, install php-sqlite3.\n");
    exit(1);
}
$database = tempnam(sys_get_temp_dir(), 'phpbpf-demo-');
$address = freeAddress();
$command = [PHP_BINARY, '-d', 'opcache.enable_cli=1', '-S', $address, __DIR__ . '/shop/index.php'];
$discard = ['file', '/dev/null', 'w'];
$server = proc_open($command, [1 => $discard, 2 => $discard], $pipes, null, ['SHOP_DATABASE' => $database] + getenv());
fillDatabase($database);
$served = browse($address, (float) ($argv[1] ?? 5));
proc_terminate($server);
proc_close($server);
unlink($database);
fwrite(STDERR, "Served $served requests\n");
exit($served > 0 ? 0 : 1);
