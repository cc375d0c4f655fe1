<?php
// pgsql.php CONNECTION, with ; for each space.
require __DIR__ . '/expect.php';

$db = pg_connect(strtr($argv[1], ';', ' ') . ' user=root password=secret-password');
expect('sql', 'SELECT ? AS "Plain"', 50, function ($i) use ($db) { pg_query($db, "SELECT 'secret $i' AS \"Plain\""); });
expect('sql', 'SELECT ?::text AS bound', 20, function ($i) use ($db) { pg_query_params($db, 'SELECT $1::text AS bound', ["secret $i"]); });
expect('sql', 'SELECT pg_sleep(?)', 3, function () { @pg_query('SELECT pg_sleep(0.05)'); }, 50000);
expect('sql', ['SELECT ?::text AS first', 'SELECT ?::text AS second'], 10, function ($i) use ($db) {
    foreach ($i == 1 ? ['first', 'second'] : [] as $name) {
        pg_prepare($db, $name, "SELECT $1::text AS $name");
    }
    pg_execute($db, 'first', ["secret $i"]);
    pg_execute($db, 'second', ["secret $i"]);
});
report();
