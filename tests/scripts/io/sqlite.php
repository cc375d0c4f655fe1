<?php
// Spends a while in each of three statements, and prints how many microseconds.
$query = function (string $name): string {
    return "WITH RECURSIVE $name(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM $name WHERE i < 20000) SELECT MAX(i), 'secret' FROM $name";
};
$pdo = new PDO('sqlite::memory:');
$sqlite = new SQLite3(':memory:');
$calls = [
    'bound' => function () use ($pdo, $query) { $pdo->prepare($query('bound'))->execute(); },
    'plain' => function () use ($sqlite, $query) { $sqlite->querySingle($query('plain')); },
    'prepared' => function () use ($sqlite, $query) { $sqlite->prepare($query('prepared'))->execute()->fetchArray(); },
];
foreach ($calls as $name => $call) {
    for ($start = hrtime(true); hrtime(true) - $start < 4e8;) {
        $call();
    }
    $spent[$name] = (hrtime(true) - $start) / 1000;
}
echo json_encode($spent);
