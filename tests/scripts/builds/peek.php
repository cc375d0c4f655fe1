<?php
// Until it is killed, each function in turn has its own name in $who.
function busy($who) { for ($i = 0; $i < 100000; $i++); }
function asleep($who) { usleep(1000); }

$who = '<main>';
$a_rather_long_name = -2.5;
$list = [1, 2, 3];
$alias = &$list;
echo "ready\n";
while (true) {
    busy('busy');
    asleep('asleep');
}
