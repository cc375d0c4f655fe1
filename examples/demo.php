<?php
// A toy shop that keeps one core busy for a few seconds, to have something to profile.
//
//     php examples/demo.php [SECONDS]

namespace Shop;

final class Catalog
{
    /** @var list<array{name: string, price: int}> */
    private $products = [];

    public function __construct(int $size)
    {
        for ($id = 0; $id < $size; $id++) {
            $this->products[] = ['name' => 'Product ' . md5("$id"), 'price' => $id * 7919 % 10000];
        }
    }

    public function search(string $word): array
    {
        return array_filter($this->products, function (array $product) use ($word): bool {
            return preg_match("/$word/i", $product['name']) === 1;
        });
    }
}

final class Pricing
{
    public static function sort(array $products): array
    {
        usort($products, function (array $a, array $b): int {
            return self::withTax($a['price']) <=> self::withTax($b['price']);
        });
        return $products;
    }

    public static function withTax(int $cents): int
    {
        return (int) round($cents * 1.2);
    }
}

function render(array $products): string
{
    $html = '';
    foreach ($products as $product) {
        $price = number_format(Pricing::withTax($product['price']) / 100, 2);
        $html .= sprintf('<li>%s: %s</li>', htmlspecialchars($product['name']), $price);
    }
    return $html;
}

function handleRequest(Catalog $catalog, string $word): string
{
    return hash('sha256', render(Pricing::sort($catalog->search($word))));
}

$catalog = new Catalog(2000);
$end = microtime(true) + (float) ($argv[1] ?? 3);
for ($requests = 0; microtime(true) < $end; $requests++) {
    handleRequest($catalog, dechex(16 + $requests % 240));
}
echo "Served $requests requests\n";
