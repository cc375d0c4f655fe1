<?php
namespace App;

class Shop
{
    public function home() { return 'welcome'; }
    public function product($slug) { return $slug == 'gone' ? abort(404) : password_hash($slug, PASSWORD_BCRYPT, ['cost' => 9]); }
    public function checkout() { throw new \RuntimeException('no payment provider'); }
}
