<?php
// Plugin Name: sleepy. On each page it waits for 60 ms.

function sleepy_wait()
{
    usleep(isset($_GET['sleep']) ? (int) $_GET['sleep'] * 1000000 : 60000);
}

add_action('chatty_done', 'sleepy_wait');
