<?php
require __DIR__ . '/parts/probe.php';

function compare($a, $b) { return (int) probe(); }
function replace($match) { return probe(); }

$pair = [2, 1];
usort($pair, 'compare');
preg_replace_callback('/a/', 'replace', 'a');
(new ReflectionFunction('replace'))->invoke([]);
