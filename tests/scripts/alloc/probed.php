<?php
// Whether the code of this process's executable differs from its file, as it does while it has probes.
function probed(): string {
    preg_match('/^(\w+)-(\w+) r-xp (\w+) /m', file_get_contents('/proc/self/maps'), $match);
    [$start, $end, $offset] = array_map('hexdec', array_slice($match, 1));
    $read = function (string $path, int $at) use ($start, $end) {
        $file = fopen($path, 'r');
        stream_set_read_buffer($file, 0);
        fseek($file, $at);
        return fread($file, $end - $start);
    };
    return $read('/proc/self/mem', $start) === $read('/proc/self/exe', $offset) ? 'clean' : 'probed';
}
