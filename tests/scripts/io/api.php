<?php
// Answers any request after ?wait=MICROSECONDS, with ?bytes=N.
usleep($_GET['wait'] ?? 0);
echo str_repeat('x', $_GET['bytes'] ?? 10);
