<?php
// Plugin Name: sleepy. On each page it waits for 60 ms.

function sleepy_wait()
{
    usleep(60000);
}

add_action('chatty_done', 'sleepy_wait');
