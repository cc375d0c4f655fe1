<?php
// mysqli.php PORT_OR_SOCKET [tls|compress]
require __DIR__ . '/expect.php';

mysqli_report(MYSQLI_REPORT_ERROR | MYSQLI_REPORT_STRICT);
$flags = ['tls' => MYSQLI_CLIENT_SSL | MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT, 'compress' => MYSQLI_CLIENT_COMPRESS];
$db = mysqli_init();
$db->options(MYSQLI_OPT_LOCAL_INFILE, true);
[$host, $port, $socket] = is_numeric($argv[1]) ? ['127.0.0.1', (int) $argv[1], ''] : ['localhost', 0, $argv[1]];
$db->real_connect($host, 'root', 'secret-password', '', $port, $socket, $flags[$argv[2] ?? ''] ?? 0);

expect('sql', 'SET NAMES utf8mb4', 1, function () use ($db) { $db->set_charset('utf8mb4'); });
expect('sql', 'SELECT ? AS plain', 100, function ($i) use ($db) { $db->query("SELECT 'secret $i' AS plain /* secret */"); });
expect('sql', 'SELECT ? IN (...)', 20, function ($i) use ($db) { mysqli_query($db, 'SELECT 1 IN (' . implode(',', range(1, $i)) . ')'); });
expect('sql', 'SELECT SLEEP(?)', 3, function () use ($db) { $db->query('SELECT SLEEP(0.05)'); }, 50000);
expect('sql', 'SELECT LENGTH(? [cut]', 2, function () use ($db) { $db->query("SELECT LENGTH('" . str_repeat('secret', 500000) . "')"); });
expect('sql', 'SELECT LENGTH(?) AS whole', 2, function () use ($db) { $db->query("SELECT LENGTH('" . str_repeat('secret', 50000) . "') AS whole"); });
expect('sql', 'SELECT REPEAT(?, ?)', 2, function () use ($db) { $db->query("SELECT REPEAT('secret', 500000)"); });
expect('sql', ['START TRANSACTION', 'COMMIT'], 5, function () use ($db) { $db->begin_transaction(); $db->commit(); });
expect('sql', ['CREATE TEMPORARY TABLE test.lines (line text)', 'LOAD DATA LOCAL INFILE ? INTO TABLE test.lines', 'DROP TABLE test.lines'], 2, function () use ($db) {
    $db->query('CREATE TEMPORARY TABLE test.lines (line text)');
    $db->query("LOAD DATA LOCAL INFILE '" . __FILE__ . "' INTO TABLE test.lines");
    $db->query('DROP TABLE test.lines');
});

// Both are prepared before either is executed.
expect('sql', ['SELECT ? AS first', 'SELECT ? AS second'], 10, function ($i) use ($db, &$statements) {
    $statements = $statements ?? [$db->prepare('SELECT ? AS first'), mysqli_prepare($db, 'SELECT ? AS second')];
    $value = "secret $i";
    foreach ($statements as $statement) {
        $statement->bind_param('s', $value);
        $i % 2 ? $statement->execute() : mysqli_stmt_execute($statement);
        $statement->get_result();
    }
});
expect('sql', 'SELECT ? AS once', 10, function ($i) use ($db) {
    $statement = $i % 2 ? $db->prepare("SELECT 'secret $i' AS once") : new mysqli_stmt($db, "SELECT 'secret $i' AS once");
    $statement->execute();
    $statement->get_result();
});
if (method_exists($db, 'execute_query')) {
    expect('sql', 'SELECT ? AS at_once', 10, function ($i) use ($db) { $db->execute_query('SELECT ? AS at_once', ["secret $i"]); });
}
// An object in a cycle is destroyed last, when PHP no longer reuses the handles of objects.
$last = new class($db) {
    public $db;
    public $itself;

    public function __construct(mysqli $db)
    {
        $this->db = $db;
        $this->itself = $this;
    }

    public function __destruct()
    {
        expect('sql', 'SELECT ? AS late', 2, function () {
            $statement = $this->db->prepare("SELECT 'secret' AS late");
            $statement->execute();
            $statement->get_result();
        });
        report();
    }
};
