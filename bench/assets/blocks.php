<?php
// Makes many small blocks at the second line of input, and keeps them. An empty line answers each.
ini_set('memory_limit', '-1');
fgets(STDIN);
echo "\n";
fgets(STDIN);
$blocks = new SplFixedArray(@BLOCKS@);
for ($i = 0; $i < @BLOCKS@; $i++) {
    $blocks[$i] = (string) ($i + 10);
}
echo "\n";
fgets(STDIN);
