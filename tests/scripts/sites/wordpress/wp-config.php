<?php
// This directory is laid over a copy of Debian's WordPress. DB_SOCKET is MariaDB's.
$settings = [
    'DB_NAME' => 'test', 'DB_USER' => 'root', 'DB_PASSWORD' => '', 'DB_HOST' => 'localhost:' . getenv('DB_SOCKET'),
    'WP_HOME' => 'http://site.example', 'WP_SITEURL' => 'http://site.example', 'DISABLE_WP_CRON' => true,
    'WP_DEFAULT_THEME' => 'twentytwentythree', 'AUTOMATIC_UPDATER_DISABLED' => true,
];
array_map('define', array_keys($settings), $settings);
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
