<?php
// Since 8.4 these calls have no frame.
require __DIR__ . '/parts/probe.php';

class Text
{
    public function __toString() { return probe(); }
}

$text = new Text();
echo implode(',', [$text]);
echo str_replace('a', 'b', $text);
echo trim($text);
