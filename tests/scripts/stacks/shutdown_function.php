<?php
require __DIR__ . '/parts/probe.php';

function farewell() { probe(); }

register_shutdown_function('farewell');
