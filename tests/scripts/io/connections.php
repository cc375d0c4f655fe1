<?php
// Connects to itself 20 times, from its very start.
$server = stream_socket_server('tcp://127.0.0.1:0');
for ($i = 0; $i < 20; $i++) {
    stream_socket_client('tcp://' . stream_socket_get_name($server, false));
    stream_socket_accept($server);
}
