<?php
require '/usr/share/php/Slim/autoload.php';

$app = new Slim\App;
$app->get('/', fn () => 'welcome');
$app->get('/hello/{name}', fn () => 'hello');
$app->group('/api', fn ($api) => $api->post('/books/{id:[0-9]+}', fn () => 'saved'));
$app->get('/checkout', fn () => throw new RuntimeException('no payment provider'));
$app->run();
