<?php
require '/usr/share/php/Illuminate/autoload.php';

use Illuminate\{Contracts, Foundation};

spl_autoload_register(function ($class) {
    $file = __DIR__ . '/../app/' . strtr(substr($class, 4), '\\', '/') . '.php';
    str_starts_with($class, 'App\\') && is_file($file) && require $file;
});
is_dir(__DIR__ . '/cache') || mkdir(__DIR__ . '/cache');

$app = new Foundation\Application(dirname(__DIR__));
$app->singleton(Contracts\Http\Kernel::class, Foundation\Http\Kernel::class);
$app->singleton(Contracts\Console\Kernel::class, App\Commands::class);
$app->singleton(Contracts\Debug\ExceptionHandler::class, Foundation\Exceptions\Handler::class);
return $app;
