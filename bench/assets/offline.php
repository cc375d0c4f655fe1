<?php
// A must-use plugin: the site makes no HTTP request, not even to itself, and sends no mail.
add_filter('pre_http_request', fn() => new WP_Error('offline', 'no HTTP from this site'));
add_filter('pre_wp_mail', '__return_true');
