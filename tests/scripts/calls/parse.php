<?php
// PHP-Parser parses a part of its own source, and prints it again.
require '/usr/share/php/PhpParser/autoload.php';

$parser = new PhpParser\Parser\Php7(new PhpParser\Lexer());
$printer = new PhpParser\PrettyPrinter\Standard();
foreach (glob('/usr/share/php/PhpParser/Node*.php') as $file) {
    $printer->prettyPrintFile($parser->parse(file_get_contents($file)));
}
