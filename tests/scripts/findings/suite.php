<?php
// suite.php PORT COUNT: makes that many queries of a MariaDB, and holds that many MiB. With no PORT it does nothing.

function test_orders($database, $count) {
    for ($i = 0; $i < $count; $i++) $database->query("SELECT $i");
    return str_repeat('m', $count << 20);
}

if ($argc == 1) exit;
test_orders(new PDO("mysql:host=127.0.0.1;port=$argv[1]", 'root'), (int) $argv[2]);
exit((int) ($argv[3] ?? 0));
