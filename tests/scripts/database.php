<?php
// A page that waits for a query until the server at $_GET['socket'] is gone.
function find_orders(mysqli $database, string $password)
{
    return $database->query('SELECT SLEEP(600)');
}

$customer = 'global-secret';
try {
    find_orders(new mysqli('localhost', 'root', '', '', 0, $_GET['socket']), 'local-secret');
} catch (mysqli_sql_exception $gone) {
}
