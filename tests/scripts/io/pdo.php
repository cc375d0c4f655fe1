<?php
// pdo.php DSN native|emulated [tls]: for MySQL or PostgreSQL.
require __DIR__ . '/expect.php';

$options = [PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION, PDO::ATTR_EMULATE_PREPARES => $argv[2] == 'emulated'];
$isMysql = strpos($argv[1], 'mysql') === 0;
if ($isMysql && isset($argv[3])) {
    $options += [PDO::MYSQL_ATTR_SSL_CIPHER => 'DEFAULT', PDO::MYSQL_ATTR_SSL_VERIFY_SERVER_CERT => false];
}
$db = new PDO($argv[1], 'root', 'secret-password', $options);
$sleep = $isMysql ? 'SLEEP' : 'pg_sleep';

expect('sql', 'SELECT ? AS plain', 50, function ($i) use ($db) { $db->query("SELECT 'secret $i' AS plain")->fetchAll(); });
expect('sql', 'SELECT ? AS once', 50, function ($i) use ($db) { $db->prepare('SELECT :value AS once')->execute(['value' => "secret $i"]); });
expect('sql', 'SELECT ? AS often', 50, function ($i) use ($db, &$statement) {
    $statement = $statement ?? $db->prepare('SELECT ? AS often');
    $statement->execute(["secret $i"]);
    $statement->fetchAll();
});
expect('sql', 'SELECT LENGTH(?)', 2, function () use ($db) { $db->prepare('SELECT LENGTH(?)')->execute([str_repeat('secret', 100000)]); });
expect('sql', "SELECT $sleep(?)", 3, function () use ($db, $sleep) { $db->prepare("SELECT $sleep(?)")->execute([0.05]); }, 50000);
expect('sql', [$isMysql ? 'START TRANSACTION' : 'BEGIN', 'COMMIT'], 5, function () use ($db) { $db->beginTransaction(); $db->commit(); });
expect('sql', 'CREATE TEMPORARY TABLE made (a int)', 1, function () use ($db) { $db->exec('CREATE TEMPORARY TABLE made (a int)'); });
if (!$isMysql) {
    expect('sql', 'SELECT generate_series(?, ?)', 3, function () use ($db) {
        $cursor = $db->prepare('SELECT generate_series(1, 3)', [PDO::ATTR_CURSOR => PDO::CURSOR_SCROLL]);
        $cursor->execute();
        $cursor->fetchAll();
    });
    expect('sql', 'LISTEN news', 1, function () use ($db) { $db->exec('LISTEN news'); });
    $db->pgsqlGetNotify(PDO::FETCH_ASSOC, 200);
}
report();
