<?php
// As many queries as a page of WordPress makes, with little else: two cores can serve ten times as many of these.
define('SHORTINIT', true);
require __DIR__ . '/wp-load.php';

for ($id = 1; $id <= 24; $id++) {
    echo $wpdb->get_var("SELECT post_title FROM $wpdb->posts WHERE ID = $id"), "\n";
}
echo str_repeat(' ', 2000);
