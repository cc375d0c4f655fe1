<?php
// multiplexed.php HOST: requests over one HTTP/2 connection, two at once and then one at a time.
require __DIR__ . '/expect.php';

function fetch_all($multi, array $paths)
{
    foreach ($paths as $path) {
        $handles[] = $curl = curl_init("https://{$GLOBALS['argv'][1]}$path");
        curl_setopt_array($curl, [
            CURLOPT_RETURNTRANSFER => true, CURLOPT_PROXY => '', CURLOPT_PIPEWAIT => true,
            CURLOPT_SSL_VERIFYPEER => false, CURLOPT_SSL_VERIFYHOST => 0,
        ]);
        curl_multi_add_handle($multi, $curl);
    }
    while (curl_multi_exec($multi, $running) == CURLM_OK && $running) {
        curl_multi_select($multi);
    }
    foreach ($handles as $curl) {
        curl_multi_remove_handle($multi, $curl);
    }
}

$multi = curl_multi_init();
expect('http', ["GET $argv[1]/first [multiplexed]", "GET $argv[1]/second [multiplexed]"], 2, function () use ($multi) {
    fetch_all($multi, ['/first?wait=100000', '/second?wait=100000']);
}, 100000);
expect('http', "GET $argv[1]/alone", 3, function () use ($multi) { fetch_all($multi, ['/alone?wait=20000']); }, 20000);
report();
