<?php
// kinds.php DIRECTORY: waits in each way, in a function of its own. The directory must be on a disk.

function on_sleep() { usleep(100000); }
function on_socket() { $none = []; $one = [$GLOBALS['pair'][0]]; stream_select($one, $none, $none, 0, 100000); }
function on_child($child) { proc_close($child); }
function on_pipe($pipe) { fread($pipe, 1); }
function on_lock($file) { flock($file, LOCK_EX); }
function on_disk($file)
{
    for ($start = microtime(true), $i = 0; $i < 20 || microtime(true) < $start + 0.1; $i++) {
        fwrite($file, str_repeat('x', 65536));
        fsync($file);
        rewind($file);
    }
}

$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
on_sleep();
on_socket();
on_child(proc_open(['sleep', '0.2'], [], $pipes));
on_pipe(popen('sleep 0.2', 'r'));

$holder = proc_open(['flock', "$argv[1]/lock", 'sh', '-c', 'echo; sleep 0.3'], [1 => ['pipe', 'w']], $pipes);
fgets($pipes[1]);
on_lock(fopen("$argv[1]/lock", 'c'));
on_disk(fopen("$argv[1]/data", 'c'));
