<?php
// Keeps every row that it makes, until memory_limit ends it.
for ($rows = []; ;) {
    $rows[] = str_repeat('r', 2000); // leak
}
