<?php
// redis.php phpredis|predis tcp|tls PORT
require __DIR__ . '/expect.php';

[, $client, $scheme, $port] = $argv;
$trusting = ['verify_peer' => false, 'verify_peer_name' => false];
if ($client == 'predis') {
    require '/usr/share/php/Predis/autoload.php';
    $redis = new Predis\Client(['scheme' => $scheme, 'host' => '127.0.0.1', 'port' => $port, 'ssl' => $trusting]);
} else {
    $redis = new Redis;
    $redis->connect("$scheme://127.0.0.1", $port, 0, null, 0, 0, ['stream' => $trusting]);
}
expect('redis', 'AUTH', 1, function () use ($redis) { $redis->auth('secret-password'); });
expect('redis', 'SET user:{n}:name', 100, function ($i) use ($redis) { $redis->set("user:$i:name", 'secret'); });
expect('redis', 'GET session:{id}', 100, function ($i) use ($redis) { $redis->get('session:' . md5("secret $i")); });
expect('redis', ['SET large', 'GET large'], 2, function () use ($redis) {
    $redis->set('large', str_repeat('secret', 300000));
    $redis->get('large');
});
expect('redis', 'BLPOP queue', 2, function () use ($redis, $client) {
    $client == 'predis' ? $redis->blpop('queue', 0.1) : $redis->rawCommand('BLPOP', 'queue', 0.1);
}, 90000);
expect('redis', 'pipeline: GET user:{n}:name; INCR visits', 5, function () use ($redis, $client) {
    $pipeline = $redis->pipeline()->get('user:1:name')->get('user:2:name')->incr('visits');
    $client == 'predis' ? $pipeline->execute() : $pipeline->exec();
});
report();
