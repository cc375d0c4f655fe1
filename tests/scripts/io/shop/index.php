<?php
// A small Laravel application. ?db= is MariaDB's socket, or the port of PostgreSQL. /install makes its tables.
require '/usr/share/php/Illuminate/autoload.php';
require __DIR__ . '/Shop.php';

use Illuminate\{Container\Container, Database\Capsule\Manager, Events\Dispatcher, Http\Request, Routing\Router};

$container = new Container;
$database = new Manager($container);
$server = is_numeric($_GET['db']) ? ['driver' => 'pgsql', 'host' => '127.0.0.1', 'port' => $_GET['db'], 'database' => 'postgres']
    : ['driver' => 'mysql', 'unix_socket' => $_GET['db'], 'database' => 'test'];
$database->addConnection($server + ['username' => 'root', 'options' => [PDO::ATTR_EMULATE_PREPARES => isset($_GET['emulated'])]]);
$database->setAsGlobal();
$database->bootEloquent();

$router = new Router(new Dispatcher($container), $container);
$router->get('/install', [Shop::class, 'install']);
$router->get('/orders', [Shop::class, isset($_GET['eager']) ? 'eagerOrders' : 'orders']);
$router->get('/quotes', [Shop::class, 'quotes']);
$_SERVER['SCRIPT_NAME'] = '/index.php';
$container->instance(Request::class, $request = Request::capture());
$router->dispatch($request)->send();
