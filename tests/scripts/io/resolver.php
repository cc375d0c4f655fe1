<?php
// A name server on 127.0.0.1, which after 30 ms gives that address for any name.
$socket = stream_socket_server('udp://127.0.0.1:53', $code, $error, STREAM_SERVER_BIND);
echo "ready\n";
while ($query = stream_socket_recvfrom($socket, 512, 0, $client)) {
    usleep(30000);
    $question = substr($query, 12, strpos($query, "\0", 12) - 12 + 5);
    $isIpv4 = substr($question, -4, 2) == "\0\1";
    $answer = $isIpv4 ? "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" : '';
    stream_socket_sendto($socket, substr($query, 0, 2) . pack('n5', 0x8180, 1, (int) $isIpv4, 0, 0) . $question . $answer, 0, $client);
}
