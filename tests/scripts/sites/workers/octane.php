<?php
// Stands in for Laravel Octane, with its names. Each line of stdin is a request for the application in the first argument.
namespace Laravel\Octane;

use Illuminate\Http\Request;

class OctaneResponse
{
    public function __construct(public $response, public ?string $outputBuffer = null) {}
}

class Worker
{
    public function __construct(private $kernel) {}

    public function handle(Request $request, $context): void
    {
        try {
            $reply = new OctaneResponse($this->kernel->handle($request));
            echo $reply->response->getStatusCode(), "\n";
        } catch (\Throwable $e) {
            echo "failed\n";
        }
    }
}

$app = require "$argv[1]/bootstrap/app.php";
$worker = new Worker($app->make(\Illuminate\Contracts\Http\Kernel::class));
echo "ready\n";
while ($line = trim(fgets(STDIN))) {
    [$method, $target] = explode(' ', $line);
    $worker->handle(Request::create($target, $method), null);
}
