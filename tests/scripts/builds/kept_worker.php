<?php
// A script for worker_host.c.
function handle($uri)
{
    usleep($uri == '/slow' ? 30000 : 0);
    http_response_code($uri == '/broken' ? 500 : 200);
}

while (frankenphp_handle_request('handle')) {
}
