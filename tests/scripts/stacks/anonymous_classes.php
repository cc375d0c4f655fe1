<?php
require __DIR__ . '/parts/probe.php';

$first = new class {
    public function run() { probe(); }
};
$second = new class {
    public function run() { probe(); }
};
$third = new class extends ArrayObject {
    public function run() { probe(); }
};
foreach ([$first, $second, $third] as $object) {
    $object->run();
}
