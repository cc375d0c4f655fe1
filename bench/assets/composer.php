<?php
// Composer resolves a made-up project's dependencies, offline and writing nothing, once for each line of
// input. An empty line of output says that the batch is done.
require '@LIBRARY@/autoload.php';

use Composer\DependencyResolver\{DefaultPolicy, PoolOptimizer, Request, Solver};
use Composer\Repository\{PackageRepository, RepositorySet};

const PACKAGES = 40;
$packages = [];
for ($n = 0; $n < PACKAGES; $n++) {
    for ($version = 0; $version < 24; $version++) {
        [$major, $minor, $require] = [1 + intdiv($version, 8), $version % 8, []];
        foreach ([$n + 1, 2 * $n + 2, 3 * $n + 5] as $other) {
            if ($other < PACKAGES) $require["bench/package-$other"] = "^$major.$minor || ^" . ($major + 1) . '.0';
        }
        $packages[] = ['name' => "bench/package-$n", 'version' => "$major.$minor.0", 'require' => $require];
    }
}

while (fgets(STDIN) !== false) {
    [$repositories, $request] = [new RepositorySet(), new Request()];
    [$policy, $io] = [new DefaultPolicy(), new Composer\IO\NullIO()];
    $repositories->addRepository(new PackageRepository(['package' => $packages]));
    $request->requireName('bench/package-0');
    $pool = $repositories->createPool($request, $io, null, new PoolOptimizer($policy));
    count((new Solver($policy, $pool, $io))->solve($request)->getOperations()) === PACKAGES or exit(1);
    gc_collect_cycles();
    echo "\n";
}
