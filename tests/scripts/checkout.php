<?php
// checkout.php PERCENT: two seconds of work, of which price() does PERCENT of its usual amount.
require __DIR__ . '/burn.php';

function price(int $percent) { burn(mt_rand(100, 300) * $percent / 5e6); }
function render() { burn(mt_rand(50, 150) * 100 / 5e6); }

mt_srand(1);
echo "ready\n";
fgets(STDIN);
for ($round = 0; $round < 330; $round++) {
    price((int) $argv[1]);
    render();
}
