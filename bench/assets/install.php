<?php
// Creates the database and the same hundred posts on every run.
(new mysqli('localhost', 'root', '', '', 0, '@RUN@/db.sock'))->query('CREATE DATABASE wp');

define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = '@ADDRESS@';
require '@ROOT@/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Bench', 'admin', 'admin@example.invalid', false, '', wp_generate_password(32));

function paragraph(): string
{
    $words = explode(' ', 'lorem ipsum dolor sit amet profile sample stack frame memory worker queue cache render block theme');
    $text = implode(' ', array_map(fn() => $words[mt_rand(0, count($words) - 1)], range(1, 90)));
    return "<!-- wp:paragraph --><p>$text</p><!-- /wp:paragraph -->\n";
}

mt_srand(1);
for ($i = 1; $i <= 100; $i++) {
    wp_insert_post([
        'post_title' => "Post $i",
        'post_content' => implode(array_map(fn() => paragraph(), range(1, 6))),
        'post_status' => 'publish',
        'post_author' => 1,
    ]);
}
update_option('permalink_structure', '/%postname%/');
delete_option('rewrite_rules');
