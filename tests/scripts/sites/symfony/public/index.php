<?php
require __DIR__ . '/../src/Kernel.php';

$kernel = new App\Kernel('prod', false);
$response = $kernel->handle($request = Symfony\Component\HttpFoundation\Request::createFromGlobals())->send();
$kernel->terminate($request, $response);
