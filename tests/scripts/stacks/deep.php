<?php
require __DIR__ . '/parts/probe.php';

function ping($depth) { $depth ? pong($depth - 1) : probe(); }
function pong($depth) { array_map('ping', [$depth]); }

ping(330);
