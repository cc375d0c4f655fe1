<?php
require __DIR__ . '/parts/probe.php';

eval("class Caf\xfe { static function r\xffn() { probe(); } static function r\xfen() { probe(); } }");
eval('function größe() { probe(); }');

foreach (["Caf\xfe::r\xffn", "Caf\xfe::r\xfen", 'größe'] as $function) {
    $function();
}
