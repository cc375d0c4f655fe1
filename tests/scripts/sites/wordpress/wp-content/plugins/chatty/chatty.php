<?php
// Plugin Name: chatty. On each page it runs 100 queries, and then sets off another plugin.

function chatty_counts()
{
    global $wpdb;
    // With ?far, each takes as long as if the database were on another host.
    $columns = isset($_GET['far']) ? 'MAX(comment_count), SLEEP(0.0003)' : 'comment_count';
    for ($id = 0; $id < 100; $id++) {
        $wpdb->get_var("SELECT $columns FROM $wpdb->posts WHERE ID = $id");
    }
    do_action('chatty_done');
}

add_action('wp_footer', 'chatty_counts');
