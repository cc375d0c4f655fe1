<?php
// prepared.php SOCKET: prepares two statements, and executes each five times after a line of input.
$pdo = new PDO("mysql:unix_socket=$argv[1]", 'root', '', [PDO::ATTR_EMULATE_PREPARES => false]);
$kept = $pdo->prepare('SELECT ? AS early');
$mysqli = new mysqli('localhost', 'root', '', '', 0, $argv[1]);
$lost = $mysqli->prepare('SELECT 1');
echo "ready\n";
fgets(STDIN);
for ($i = 0; $i < 5; $i++) {
    $kept->execute([$i]);
    $kept->fetchAll();
    $lost->execute();
    $lost->get_result();
}
