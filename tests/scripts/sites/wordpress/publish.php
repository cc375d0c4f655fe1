<?php
$_SERVER['HTTP_HOST'] = 'site.example';
require __DIR__ . '/wp-load.php';

for ($post = 1; $post <= $argv[1]; $post++) {
    wp_insert_post(['post_title' => "Post $post", 'post_status' => 'publish', 'post_author' => 1]);
}
