<?php
// PHP takes far longer to format and log this message than to start.
require __DIR__ . '/gate.php';

throw new Exception(str_repeat('x', 60 << 20));
