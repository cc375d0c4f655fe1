<?php
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'site.example';
require __DIR__ . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

wp_install('Test', 'admin', 'admin@example.invalid', false, '', wp_generate_password(32));
foreach (['First', 'Café'] as $title) {
    wp_insert_post(['post_title' => $title, 'post_status' => 'publish', 'post_author' => 1]);
}
update_option('active_plugins', ['heavy/heavy.php', 'chatty/chatty.php', 'sleepy.php']);
update_option('permalink_structure', '/%postname%/');
delete_option('rewrite_rules');
