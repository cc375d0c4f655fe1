<?php
// Plugin Name: heavy. On each page it computes for 40 ms, nearly all of that in WordPress's own functions.

function heavy_now(): float
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function heavy_titles()
{
    for ($end = heavy_now() + 0.04; heavy_now() < $end;) {
        sanitize_title_with_dashes(str_repeat('Some Title ', 200));
    }
}

add_action('wp_head', 'heavy_titles');
add_action('wp_ajax_heavy_save', 'wp_send_json_success');
add_action('admin_menu', fn () => add_menu_page('Heavy', 'Heavy', 'read', 'heavy-settings', '__return_true'));
