<?php
// No framework. The path's first segment says how the request turns out.
switch (explode('/', $_SERVER['REQUEST_URI'])[1]) {
    case 'code': http_response_code(503); break;
    case 'line': header('HTTP/1.1 410 Gone'); break;
    case 'status': header('Status: 403 Forbidden'); break;
    case 'moved': header('Location: /'); break;
    case 'late': echo str_repeat('x', 10000); flush(); @http_response_code(500); break;
    case 'exit': exit(1);
    case 'warning': echo $undefined; break;
    case 'thrown': throw new RuntimeException;
    case 'memory': ini_set('memory_limit', '4M'); str_repeat('x', 8000000 + getmypid()); break;
    case 'half': echo str_repeat('x', 10000); flush(); undefined(); break;
    case 'timeout': set_time_limit(1); for (;;) {}
    case 'sleep': usleep(300000);
}
