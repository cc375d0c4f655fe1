<?php
// The CLI workload: PHP-Parser parses and prints its own source, once for each line of input.
// The line is Excimer's rate, or 0 for off; an empty line of output says that the batch is done.
require '@LIBRARY@/autoload.php';

$parser = new PhpParser\Parser\Php7(new PhpParser\Lexer());
$printer = new PhpParser\PrettyPrinter\Standard();
$files = array_merge(glob('@LIBRARY@/*.php'), glob('@LIBRARY@/PrettyPrinter/*.php'));
$sources = array_map('file_get_contents', $files);

while (($line = fgets(STDIN)) !== false) {
    $profiler = (int) $line ? excimer_begin((int) $line) : null;
    foreach ($sources as $source) {
        $printer->prettyPrintFile($parser->parse($source));
    }
    // Otherwise a collection would fall into some batches and not others.
    gc_collect_cycles();
    if ($profiler) {
        excimer_end($profiler);
    }
    echo "\n";
}
