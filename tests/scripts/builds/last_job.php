<?php
// last_job.php HOW: a worker whose third job ends it.
function job($number, $how)
{
    usleep(2000);
    if ($number < 3) {
        return;
    }
    $how === 'exit' && exit(0);
    $how === 'fatal' && trigger_error('the end', E_USER_ERROR);
    $how === 'memory' && ini_set('memory_limit', '32M') && print str_repeat('x', $number << 28);
    $how === 'kill' && exec('kill -9 ' . getmypid());
    throw new Exception;
}

for ($number = 1; ; $number++) {
    job($number, $argv[1]);
}
