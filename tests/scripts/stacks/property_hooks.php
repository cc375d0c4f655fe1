<?php
require __DIR__ . '/parts/probe.php';

class Account
{
    public string $owner {
        get => probe();
        set {
            probe();
        }
    }
}

$account = new Account();
// The second time, the VM calls a hook by a shorter way.
for ($round = 0; $round < 2; $round++) {
    $account->owner = $account->owner;
}
