<?php
require __DIR__ . '/parts/probe.php';

function leaf() { yield 1; yield probe(); }
function branch() { yield from leaf(); }
function trunk() { yield from branch(); }
function consumer() { yield 1; yield iterator_to_array(trunk()); }
function middle() { yield from consumer(); }
function outer() { yield from middle(); }

foreach (outer() as $value);
