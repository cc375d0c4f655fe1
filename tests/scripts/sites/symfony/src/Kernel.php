<?php
namespace App;

require '/usr/share/php/Symfony/Bundle/FrameworkBundle/autoload.php';
require '/usr/share/php/Symfony/Component/Console/autoload.php';
require '/usr/share/php/Symfony/Component/Messenger/autoload.php';
require __DIR__ . '/Messages.php';

use Symfony\Bundle\FrameworkBundle\{FrameworkBundle, Kernel\MicroKernelTrait};
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpFoundation\{Request, Response};
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

class Kernel extends \Symfony\Component\HttpKernel\Kernel
{
    use MicroKernelTrait;

    public function registerBundles(): iterable { return [new FrameworkBundle]; }
    public function getProjectDir(): string { return dirname(__DIR__); }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', ['secret' => 'none', 'router' => ['utf8' => true], 'messenger' => ['reset_on_message' => true]]);
        $services = $container->services();
        $services->set('logger', \Psr\Log\NullLogger::class);
        $services->set(Inbox::class)->tag('messenger.receiver', ['alias' => 'inbox']);
        $services->set(Handler::class)->tag('messenger.message_handler', ['handles' => '*']);
    }

    protected function configureRoutes(RoutingConfigurator $routes): void
    {
        foreach (['home' => '/', 'blog_post' => '/blog/{slug}', 'sidebar' => '/sidebar', 'checkout' => '/checkout'] as $name => $path) {
            $routes->add($name, $path)->controller([$this, $name]);
        }
    }

    public function home() { return new Response('welcome'); }
    public function sidebar() { return new Response('links'); }
    public function blog_post() { return $this->handle(Request::create('/sidebar'), self::SUB_REQUEST); }
    public function checkout() { throw new \RuntimeException('no payment provider'); }
}
