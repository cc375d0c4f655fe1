<?php
// WordPress renders its home page at the first line of input, prints an empty line, and stays as it is then.
$_SERVER += ['HTTP_HOST' => '@ADDRESS@', 'REQUEST_URI' => '/', 'REQUEST_METHOD' => 'GET'];
fgets(STDIN);
ob_start();
require '@ROOT@/index.php';
strlen(ob_get_clean()) > 2000 or exit(1);
echo "\n";
fgets(STDIN);
