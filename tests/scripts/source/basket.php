<?php
// Its text is full of what could pass for the start or the end of a function.
require __DIR__ . '/config.php';

function price(int $item): int
{
    /* } function decoy() { */
    $note = <<<TEXT
        } function ( ' {$item}
        TEXT;
    return $item; // }
}

function tax(int $sum): int { return $sum * 2; } # {

function never_called(): string
{
    return 'unseen code';
}

trait Named
{
    public function label() { return "\"}"; }
}

class Basket
{
    use Named { label as title; }

    public function total(): int
    {
        $label = '</script><img src=x onerror=alert(1)> }';
        $sum = 0;
        for ($item = 0; $item < 30; $item++) {
            $sum += price($item);
        }
        return tax($sum);
    }

    public function &items(): Generator
    {
        $item = 1;
        yield $item;
    }

    public function show(): void
    {
        $items = $this->items();
        foreach ($items as $item) {
            ?><p>it's } <?= $this->title() ?></p><?php
        }
        $double = fn ($n) => abs(
            $n * 2
        );
        echo array_sum(array_map(function ($n) use ($double) {
            return $double($n);
        }, [1, 2]));
    }
}

$key = 'top secret'; function unseen() { return 1234567; } // old secret
$basket = new Basket();
echo $basket->total();
$basket->show();

// The end.
