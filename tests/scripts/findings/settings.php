<?php
// Holds ?hold= MiB, under a memory_limit of ?limit=. Includes ?count= files of ?size= KB, which it writes ?in= a directory.
// It says whether opcache calls itself full.

if (isset($_GET['limit'])) ini_set('memory_limit', $_GET['limit']);
$held = str_repeat('h', ($_GET['hold'] ?? 0) << 20);
for ($i = 0; $i < ($_GET['count'] ?? 0); $i++) {
    $file = "$_GET[in]/$i.php";
    if (!is_file($file)) file_put_contents($file, "<?php return strrev('$i" . str_repeat('x', 1000 * ($_GET['size'] ?? 20)) . "');");
    include $file;
}
$status = function_exists('opcache_get_status') ? opcache_get_status(false) : false;
echo empty($status['cache_full']) ? 'not full' : 'full';
