<?php
// A shop whose requests make the calls, take the time and have the status that their query asks for.
function orders(mysqli $database, int $count)
{
    for ($id = 0; $id < $count; $id++) {
        $database->query("SELECT 'order-secret', $id"); // each order
    }
}

function report(mysqli $database, float $seconds)
{
    $database->query("SELECT SLEEP($seconds)"); // the slow one
}

$database = new mysqli('localhost', 'root', '', 'test', 0, getenv('DB_SOCKET'));
orders($database, (int) ($_GET['orders'] ?? 0));
if (isset($_GET['report'])) {
    report($database, (float) $_GET['report']);
}
if (isset($_GET['api'])) {
    file_get_contents("http://127.0.0.1:$_GET[api]/rates/7?key=api-secret");
}
http_response_code((int) ($_GET['status'] ?? 200));
