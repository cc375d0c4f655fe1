<?php
// Grows by a megabyte at a time, which is almost all page faults and `memset`, up to its limit.

function stride(int $size): string
{
    return str_repeat('y', $size);
}

for ($strides = []; ; ) {
    $strides[] = stride(1 << 20);
}
