<?php
// Waits for a line on stdin in first(), and then for the end of it in second().

function first() { echo "in first\n"; fgets(STDIN); }
function second() { echo "in second\n"; fgets(STDIN); }

first();
second();
