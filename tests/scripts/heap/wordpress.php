<?php
// wordpress.php SOCKET install|show: installs Debian's WordPress in a MariaDB, or renders its home page and rests.
// As a request, with ?socket=SOCKET, it renders the page and ends.
require __DIR__ . '/rest.php';

[$socket, $task] = PHP_SAPI == 'cli' ? array_slice($argv, 1) : [$_GET['socket'], 'serve'];
$settings = [
    'ABSPATH' => '/usr/share/wordpress/', 'WP_DEFAULT_THEME' => 'twentytwentythree', 'WP_USE_THEMES' => true,
    'DB_NAME' => 'wp', 'DB_USER' => 'root', 'DB_PASSWORD' => '', 'DB_HOST' => "localhost:$socket",
    'WP_HOME' => 'http://localhost', 'WP_SITEURL' => 'http://localhost', 'DISABLE_WP_CRON' => true,
];
array_map('define', array_keys($settings), $settings);
$_SERVER += ['HTTP_HOST' => 'localhost', 'SERVER_NAME' => 'localhost', 'REQUEST_URI' => '/', 'REQUEST_METHOD' => 'GET'];
$table_prefix = 'wp_';

// The site makes no HTTP request, not even to itself, and sends no mail.
require ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', function () { return new WP_Error('offline', 'no HTTP from this site'); });
add_filter('pre_wp_mail', '__return_true');

if ($task == 'install') {
    (new mysqli('localhost', 'root', '', '', 0, $socket))->query('CREATE DATABASE wp');
    define('WP_INSTALLING', true);
    require ABSPATH . 'wp-settings.php';
    require ABSPATH . 'wp-admin/includes/upgrade.php';
    wp_install('Test', 'admin', 'admin@example.invalid', false, '', wp_generate_password(32));
    exit;
}
require ABSPATH . 'wp-settings.php';
wp();
require ABSPATH . 'wp-includes/template-loader.php';
if ($task == 'show') {
    rest();
}
