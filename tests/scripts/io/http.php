<?php
// http.php curl|guzzle|stream URL, where api.php answers.
require __DIR__ . '/expect.php';

[, $client, $base] = $argv;
$host = explode('://', $base)[1];
$base = str_replace('://', '://ann:secret-password@', $base);
if ($client == 'guzzle') {
    require '/usr/share/php/GuzzleHttp/autoload.php';
    $guzzle = new GuzzleHttp\Client(['verify' => false, 'proxy' => '']);
}

function handle(string $method, string $url, string $body = '', $curl = null)
{
    $curl = $curl ?? curl_init();
    curl_reset($curl);
    curl_setopt_array($curl, [
        CURLOPT_URL => $url, CURLOPT_CUSTOMREQUEST => $method, CURLOPT_RETURNTRANSFER => true, CURLOPT_PROXY => '',
        CURLOPT_SSL_VERIFYPEER => false, CURLOPT_SSL_VERIFYHOST => 0,
    ] + ($body ? [CURLOPT_POSTFIELDS => $body] : []));
    return $curl;
}

function fetch(string $method, string $path, string $body = '')
{
    global $client, $base, $guzzle, $curl;
    if ($client == 'curl') {
        curl_exec($curl = handle($method, $base . $path, $body, $curl)) or throw_error(curl_error($curl));
    } elseif ($client == 'guzzle') {
        $guzzle->request($method, $base . $path, ['body' => $body]);
    } else {
        $http = ['method' => $method, 'content' => $body, 'header' => 'Content-Type: text/plain'];
        $ssl = ['verify_peer' => false, 'verify_peer_name' => false];
        file_get_contents($base . $path, false, stream_context_create(compact('http', 'ssl')));
    }
}

function throw_error(string $message)
{
    throw new Exception($message);
}

expect('http', "GET $host/users/{n}", 20, function ($i) { fetch('GET', "/users/$i?token=secret"); });
expect('http', "POST $host/upload/{id}", 3, function ($i) { fetch('POST', '/upload/' . md5($i), str_repeat('secret', 100000)); });
foreach ([60, 100000, 2000000] as $bytes) {
    $request = str_pad("GET /secret HTTP/1.1\r\nHost: secret.example\r\n\r\n", 64);
    expect('http', "PUT $host/log", 1, function () use ($request, $bytes) {
        fetch('PUT', '/log?wait=20000', str_pad('', $bytes, $request));
    }, 20000);
}
expect('http', "GET $host/download", 3, function () { fetch('GET', '/download?bytes=3000000'); });
expect('http', "DELETE $host/slow", 3, function () { fetch('DELETE', '/slow?wait=50000'); }, 50000);
if ($client == 'curl') {
    expect('http', "GET $host/stuck", 1, function () use ($base) {
        $curl = handle('GET', "$base/stuck?wait=1000000");
        curl_setopt($curl, CURLOPT_TIMEOUT_MS, 400);
        curl_exec($curl);
    }, 200000);
    expect('http', ["GET $host/first", "PUT $host/second", "GET $host/third"], 2, function () use ($base) {
        $multi = curl_multi_init();
        // Some versions of curl would put all three on one connection.
        curl_multi_setopt($multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
        foreach (['first' => 'GET', 'second' => 'PUT', 'third' => 'GET'] as $path => $method) {
            curl_multi_add_handle($multi, $handles[] = handle($method, "$base/$path?wait=100000"));
        }
        while (curl_multi_exec($multi, $running) == CURLM_OK && $running) {
            curl_multi_select($multi);
        }
    }, 100000);
}
report();
