<?php
// Needs nothing but PHP: it is both an HTTPS client and, in a child, the server. It also has sockets that aren't HTTP.
require __DIR__ . '/expect.php';

function serve(string $directory)
{
    file_put_contents($config = "$directory/openssl.cnf", "[req]\ndistinguished_name=name\ndefault_bits=2048\n[name]\n");
    $options = ['config' => $config, 'private_key_type' => OPENSSL_KEYTYPE_EC, 'curve_name' => 'prime256v1', 'digest_alg' => 'sha256'];
    $key = openssl_pkey_new($options);
    openssl_x509_export(openssl_csr_sign(openssl_csr_new(['commonName' => 'test'], $key, $options), null, $key, 1, $options), $certificate);
    openssl_pkey_export($key, $private, null, $options);
    file_put_contents("$directory/server.pem", $certificate . $private);
    $context = stream_context_create(['ssl' => ['local_cert' => "$directory/server.pem"]]);
    $https = stream_socket_server('tls://127.0.0.1:0', $code, $error, STREAM_SERVER_BIND | STREAM_SERVER_LISTEN, $context);
    $echo = stream_socket_server("unix://$directory/echo.sock");
    echo stream_socket_get_name($https, false), "\n";
    for ($i = 0; $i < 3; $i++) {
        for ($client = stream_socket_accept($https, 100); fgets($client) != "\r\n";);
        usleep(50000);
        fwrite($client, "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok");
        fclose($client);
    }
    for ($client = stream_socket_accept($echo, 100); $line = fgets($client);) {
        usleep(20000);
        fwrite($client, $line);
    }
}

if (($argv[1] ?? '') == 'serve') {
    exit(serve($argv[2]));
}
mkdir($directory = sys_get_temp_dir() . '/sockets-' . getmypid());
$words = explode("\0", strstr(file_get_contents('/proc/self/cmdline'), "\0" . $argv[0], true));
$line = implode(' ', array_map('escapeshellarg', array_merge($words, [__FILE__, 'serve', $directory])));
$server = proc_open($line, [1 => ['pipe', 'w']], $pipes);
$host = trim(fgets($pipes[1]));
$trusting = stream_context_create(['ssl' => ['verify_peer' => false, 'verify_peer_name' => false]]);

expect('http', "GET $host/users/{n}", 3, function ($i) use ($host, $trusting) {
    file_get_contents("https://$host/users/$i?token=secret", false, $trusting);
}, 50000);
$echo = stream_socket_client("unix://$directory/echo.sock");
expect('other', "$directory/echo.sock", 4, function () use ($echo) {
    fwrite($echo, "GET /secret HTTP/1.1 200\n");
    fgets($echo);
}, 20000);
$sink = stream_socket_server('udp://127.0.0.1:0', $code, $error, STREAM_SERVER_BIND);
$statsd = stream_socket_client('udp://' . stream_socket_get_name($sink, false));
expect('other', stream_socket_get_name($sink, false), 10, function () use ($statsd) { fwrite($statsd, 'secret:1|c'); });

fclose($echo);
proc_close($server);
array_map('unlink', glob("$directory/*"));
rmdir($directory);
report();
