<?php
// Plugin Name: chatty. On each page it runs 100 queries, and then sets off another plugin.

function chatty_counts()
{
    global $wpdb;
    for ($id = 0; $id < 100; $id++) {
        $wpdb->get_var("SELECT comment_count FROM $wpdb->posts WHERE ID = $id");
    }
    do_action('chatty_done');
}

add_action('wp_footer', 'chatty_counts');
