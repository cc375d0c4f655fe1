<?php
// Stands in for RoadRunner's worker, with its names. Each line of stdin is a request.
namespace Spiral\RoadRunner\Http;

class Request
{
    public function __construct(public string $method, public string $uri) {}
}

class HttpWorker
{
    public function waitRequest(): ?Request
    {
        $line = trim(fgets(STDIN));
        return $line ? new Request(...explode(' ', $line)) : null;
    }

    public function respond(int $status, string $body = ''): void
    {
        echo "$status\n";
    }
}

$worker = new HttpWorker;
echo "ready\n";
while ($request = $worker->waitRequest()) {
    usleep(str_contains($request->uri, '/slow') ? 30000 : 0);
    $worker->respond(str_contains($request->uri, '/broken') ? 500 : 200);
}
