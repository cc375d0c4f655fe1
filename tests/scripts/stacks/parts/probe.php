<?php
// probe() prints the stack that PHP says it is on, as phpbpf should show it with --lines, and then
// stays there for PROBE_MS of CPU time.

function probe()
{
    $stack = folded_backtrace(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS));
    // Not echo: an output handler may be running.
    file_put_contents('php://stdout', "stack $stack\n");
    $end = cpu_ms() + (getenv('PROBE_MS') ?: 30);
    while (cpu_ms() < $end) {
        for ($i = 0; $i < 20000; $i++);
    }
    return '';
}

function cpu_ms()
{
    $used = getrusage();
    return ($used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']) * 1000
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1000;
}

// An entry names a function and the place that called it, so each frame's line is in the entry before.
function folded_backtrace(array $trace)
{
    $frames = [];
    foreach ($trace as $depth => $call) {
        $caller = $trace[$depth + 1] ?? null;
        if (isset($call['file'])) {
            $name = $caller ? frame_name($caller, $call['file'], $call['line']) : $call['file'];
            $frames[] = "$name ({$call['file']}:{$call['line']})";
        } else {
            $frames[] = $caller ? frame_name($caller, '', 0) : '[shutdown]';
        }
    }
    return preg_replace_callback('/[\x00-\x1f\xf8-\xff]/', function ($byte) {
        return '\x' . bin2hex($byte[0]);
    }, implode(';', array_reverse($frames)));
}

function frame_name(array $entry, $file, $line)
{
    $function = $entry['function'];
    if (in_array($function, ['include', 'include_once', 'require', 'require_once', 'eval'])) {
        return $file;
    }
    if (strpos($function, '{closure') !== false) {
        // Before 8.4 PHP doesn't say where a closure starts.
        for ($source = file($file); !preg_match('/\b(function|fn) \(/', $source[$line - 1]); $line--);
        return "{closure:$file:$line}";
    }
    $class = $entry['class'] ?? '';
    if (strpos($class, "\0") !== false) {
        $declared = new ReflectionClass($class);
        $class = strstr($class, "\0", true) . ":{$declared->getFileName()}:{$declared->getStartLine()}";
    }
    return ($class === '' ? '' : shortened($class) . '::') . shortened($function);
}

function shortened($name)
{
    return strlen($name) > 1016 ? substr($name, 0, 1016) . '…[' . strlen($name) . ' bytes]' : $name;
}
