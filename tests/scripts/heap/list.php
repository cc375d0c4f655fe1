<?php
// A linked list a million deep.
require __DIR__ . '/rest.php';

class Link
{
    public $next;
}

gc_disable();
$head = null;
for ($n = 0; $n < 1000000; $n++) {
    $link = new Link();
    $link->next = $head;
    $head = $link;
}
unset($link);
rest();
