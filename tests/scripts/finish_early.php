<?php
// Finishes its response, and then waits for the lock that its URL names and works on.
require __DIR__ . '/burn.php';

function render() { burn(0.025); }
function send_mail() { flock(fopen($_GET['lock'], 'r'), LOCK_EX); burn($_GET['cpu'] ?? 0); usleep(300000); }

render();
// This reads the variable whose accesses mark a request's ends.
get_current_user();
echo 'ok';
$finish = PHP_SAPI === 'litespeed' ? 'litespeed_finish_request' : 'fastcgi_finish_request';
$finish();
$finish();
send_mail();
