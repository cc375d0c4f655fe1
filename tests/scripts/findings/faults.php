<?php
// A site with one fault a path. ?mended takes the fault out. ?db= is MariaDB's port, and ?dir= a directory to write in.
// The lines that findings must name are marked.

function database($isKept = true) {
    static $pdo;
    $options = [PDO::ATTR_PERSISTENT => $isKept, PDO::ATTR_EMULATE_PREPARES => !isset($_GET['native'])];
    $dsn = isset($_GET['pg']) ? "pgsql:host=127.0.0.1;port=$_GET[pg];dbname=postgres" : "mysql:host=127.0.0.1;port=$_GET[db];dbname=test";
    return $pdo ?? $pdo = new PDO($dsn, 'root', '', $options); // connects
}

function ask($sql, ...$values) {
    $statement = database()->prepare($sql);
    $statement->execute($values); // asks
    return $statement->fetchAll();
}

function customer($id) {
    return ask('SELECT name FROM customers WHERE id = ?', $id);
}

function install() {
    ask('CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20))');
    foreach (range(1, 60) as $id) ask('INSERT INTO customers VALUES (?, ?)', $id, "secret $id");
}

function n_plus_one($mended) {
    if ($mended) return ask('SELECT name FROM customers WHERE id IN (' . implode(',', range(1, 60)) . ')');
    foreach (range(1, 60) as $id) {
        $names[] = customer($id); // loops
    }
}

function mapped($mended) {
    $ids = range(1, $mended ? 1 : 60);
    return array_map('customer', $ids); // maps
}

function repeated($mended) {
    // The mended one asks as often. Its values differ, or a write comes between.
    for ($i = 0; $i < 8; $i++) {
        customer($mended && $i < 4 ? $i : 7); // repeats
        if ($mended && $i >= 3) ask('UPDATE customers SET name = ? WHERE id = 7', "secret $i");
    }
}

function slow($mended) {
    ask('SELECT SLEEP(?)', $mended ? 0 : 0.03); // is slow
}

function report($mended) {
    customer(1);
    slow($mended);
}

function retried($id) {
    for ($try = 0; $try < 3; $try++) {
        if (customer($id)) return; // retries
    }
}

function commits() {
    foreach (range(1, 60) as $id) {
        database()->beginTransaction();
        retried($id); // takes turns
        database()->commit();
    }
}

function series($mended) {
    $multi = curl_multi_init();
    foreach (range(1, 3) as $i) {
        $handles[] = $curl = curl_init("http://127.0.0.1:$_GET[api]/quotes/$i?wait=30000");
        curl_setopt_array($curl, [CURLOPT_RETURNTRANSFER => true, CURLOPT_PROXY => '']);
        if ($mended) curl_multi_add_handle($multi, $curl);
        else curl_exec($curl); // fetches
    }
    while (curl_multi_exec($multi, $running) == CURLM_OK && $running) curl_multi_select($multi);
}

function cache($mended) {
    $redis = new Redis;
    $redis->pconnect('127.0.0.1', (int) $_GET['redis']);
    $redis->auth('secret-password');
    $keys = array_map(fn ($id) => isset($_GET['same']) ? 'user:7' : "user:$id", range(1, 60));
    if ($mended) return $redis->mget($keys);
    foreach ($keys as $key) $redis->get($key); // gets
}

function connect($mended) {
    database($mended);
    customer(1);
}

function autoload($mended) {
    $dir = $_GET['dir'];
    spl_autoload_register(function ($class) use ($dir, $mended) {
        for ($i = $mended ? 0 : 300; $i > 0; $i--) {
            if (file_exists("$dir/place/$i/$class.php")) break; // searches
        }
        require "$dir/$class.php";
    });
    foreach (range(1, 40) as $i) {
        if (!is_file("$dir/Part$i.php")) file_put_contents("$dir/Part$i.php", "<?php class Part$i {}");
        new ("Part$i");
    }
}

function session($mended) {
    session_id('visitor');
    session_start(['save_path' => $_GET['dir'], 'read_and_close' => $mended]); // locks
    usleep(40000);
}

function collector($mended) {
    if ($mended) gc_disable();
    $all = [];
    for ($i = 0; $i < 150000; $i++) {
        $all[] = $node = new stdClass; $node->all = &$all; // collects
    }
}

function check($mended) {
    if ($mended) return false;
    throw new DomainException; // throws
}

function exceptions($mended) {
    for ($i = 0; $i < 2000; $i++) {
        try {
            check($mended);
        } catch (DomainException $e) {
        }
    }
}

function spin($turns) {
    for ($i = 0; $i < $turns; $i++); // spins
}

$mended = isset($_GET['mended']);
match (strtok($_SERVER['REQUEST_URI'], '?')) {
    '/install' => install(),
    '/n-plus-one' => n_plus_one($mended),
    '/mapped' => mapped($mended),
    '/repeated' => repeated($mended),
    '/slow' => slow($mended),
    '/report' => report($mended),
    '/commits' => commits(),
    '/mysqli' => (new mysqli(($mended ? 'p:' : '') . '127.0.0.1', 'root', '', 'test', (int) $_GET['db']))->query('SELECT 1'), // logs in
    '/series' => series($mended),
    '/cache' => cache($mended),
    '/connect' => connect($mended),
    '/autoload' => autoload($mended),
    '/session' => session($mended),
    '/collector' => collector($mended),
    '/exceptions' => exceptions($mended),
    '/function' => spin($mended ? 1e4 : 2e7),
    '/package' => (require __DIR__ . '/vendor/acme/charts/draw.php')($mended ? 1e4 : 2e7), // draws
    '/sleep' => usleep(50000),
};
