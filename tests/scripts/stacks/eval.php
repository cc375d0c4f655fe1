<?php
require __DIR__ . '/parts/probe.php';

eval('probe();');
eval("\nfunction evaluated() {\n probe(); }");
evaluated();
