<?php
// memcached.php PORT text|binary
require __DIR__ . '/expect.php';

$cache = new Memcached;
$cache->setOption(Memcached::OPT_BINARY_PROTOCOL, $argv[2] == 'binary');
$cache->setOption(Memcached::OPT_TCP_NODELAY, true);
$cache->addServer('127.0.0.1', $argv[1]);
expect('memcached', 'set user:{n}', 50, function ($i) use ($cache) { $cache->set("user:$i", 'secret'); });
expect('memcached', 'get user:{n}', 50, function ($i) use ($cache) { $cache->get("user:$i"); });
expect('memcached', 'get post:{n}', 5, function ($i) use ($cache) { $cache->getMulti(["post:$i", 'post:100', 'post:200']); });
expect('memcached', 'set large', 2, function () use ($cache) { $cache->set('large', random_bytes(300000)); });
expect('memcached', 'delete session:{id}', 5, function ($i) use ($cache) { $cache->delete('session:' . md5("secret $i")); });
report();
