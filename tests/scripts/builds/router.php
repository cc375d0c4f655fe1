<?php
// Keeps a route where Laravel does, for the versions of PHP that Debian's Laravel doesn't run on.
namespace Illuminate\Routing;

class Router
{
    private $routes = [];
    protected $current;

    function dispatch() { $this->current = (object) ['uri' => 'products/{slug}']; }
}

$others = [new \stdClass, new \ArrayObject];
$router = new Router;
$router->dispatch();
echo 'done';
