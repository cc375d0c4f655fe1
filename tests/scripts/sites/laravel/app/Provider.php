<?php
namespace App;

use Illuminate\Support\Facades\Route;
use Illuminate\Support\ServiceProvider;

class Provider extends ServiceProvider
{
    public function register()
    {
        config([
            'cache' => ['default' => 'array', 'stores' => ['array' => ['driver' => 'array']]],
            'logging' => ['default' => 'none', 'channels' => ['none' => ['driver' => 'monolog', 'handler' => \Monolog\Handler\NullHandler::class]]],
            'view' => ['paths' => [], 'compiled' => base_path('bootstrap/cache')],
            'database' => [
                'default' => 'file',
                'connections' => ['file' => ['driver' => 'sqlite', 'database' => base_path('jobs.sqlite')]],
                'redis' => ['client' => 'phpredis', 'default' => ['port' => env('REDIS_PORT'), 'password' => 'secret-password', 'host' => '127.0.0.1']],
            ],
            'queue' => [
                'default' => env('REDIS_PORT') ? 'redis' : 'database',
                'failed' => ['driver' => 'null'],
                'connections' => [
                    'database' => ['driver' => 'database', 'table' => 'jobs', 'queue' => 'default'],
                    'redis' => ['driver' => 'redis', 'queue' => 'default'],
                ],
            ],
        ]);
    }

    public function boot()
    {
        Route::get('/', [Shop::class, 'home']);
        Route::get('/products/new', [Shop::class, 'home']);
        Route::match(['GET', 'POST'], '/products/{slug}', [Shop::class, 'product']);
        Route::prefix('api')->group(fn () => Route::get('/users/{user}/orders/{page?}', [Shop::class, 'home']));
        Route::get('/checkout', [Shop::class, 'checkout']);
    }
}
