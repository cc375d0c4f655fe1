<?php
// A toy shop with two faults: a query that has no index, and a plugin that compares too much.
// Its plugin is where WordPress keeps them.

namespace Shop;

require __DIR__ . '/wp-content/plugins/related-products/related-products.php';

function home(\PDO $database): array
{
    return $database->query('SELECT name, price FROM products ORDER BY price LIMIT 20')->fetchAll();
}

function product(\PDO $database, int $id): array
{
    $products = $database->query('SELECT id, name, description, price FROM products')->fetchAll(\PDO::FETCH_UNIQUE);
    return isset($products[$id]) ? array_merge([$products[$id]], \RelatedProducts\mostAlike($id, $products)) : [];
}

function orders(\PDO $database, int $customer): array
{
    $query = $database->prepare('SELECT name, price FROM orders JOIN products ON products.id = product WHERE customer = ?');
    $query->execute([$customer]);
    return $query->fetchAll();
}

function route(\PDO $database, string $path): array
{
    if (preg_match('~^/products/(\d+)$~', $path, $match)) {
        return product($database, (int) $match[1]);
    }
    if (preg_match('~^/customers/(\d+)/orders$~', $path, $match)) {
        return orders($database, (int) $match[1]);
    }
    return home($database);
}

foreach (route(new \PDO('sqlite:' . getenv('SHOP_DATABASE')), $_SERVER['REQUEST_URI']) as $product) {
    printf("<li>%s: %.2f</li>\n", htmlspecialchars($product['name']), $product['price'] / 100);
}
