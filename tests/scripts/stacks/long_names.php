<?php
require __DIR__ . '/parts/probe.php';

foreach ([120, 1016, 70000] as $length) {
    $name = str_repeat('n', $length);
    eval("class C$name { static function $name() { probe(); } }");
    call_user_func("C$name::$name");
}
