<?php
// The site makes no HTTP request, not even to itself, and sends no mail. Admin pages need no login.
add_filter('pre_http_request', fn () => new WP_Error('offline', 'no HTTP from this site'));
add_filter('pre_wp_mail', '__return_true');
add_filter('determine_current_user', fn () => is_admin() ? 1 : 0, 99);

function auth_redirect()
{
}
