<?php

namespace RelatedProducts;

function mostAlike(int $id, array $products): array
{
    $scores = [];
    foreach ($products as $other => $product) {
        $scores[$other] = similar_text($products[$id]['description'], $product['description']);
    }
    arsort($scores);
    return array_intersect_key($products, array_slice($scores, 1, 4, true));
}
