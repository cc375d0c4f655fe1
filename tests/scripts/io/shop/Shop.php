<?php
use Illuminate\Database\{Capsule\Manager, Eloquent\Model};

class Customer extends Model
{
    public $timestamps = false;
    protected $guarded = [];
}

class Order extends Model
{
    public $timestamps = false;
    protected $guarded = [];

    public function customer()
    {
        return $this->belongsTo(Customer::class);
    }
}

class Shop
{
    public function install()
    {
        Manager::schema()->create('customers', fn ($table) => [$table->id(), $table->string('name')]);
        Manager::schema()->create('orders', fn ($table) => [$table->id(), $table->integer('customer_id')]);
        foreach (range(1, 100) as $i) {
            Order::create(['customer_id' => Customer::create(['name' => "secret $i"])->id]);
        }
    }

    public function orders()
    {
        foreach (Order::all() as $order) {
            $names[] = $order->customer->name; // each customer
        }
        return implode(', ', $names);
    }

    public function eagerOrders()
    {
        return Order::with('customer')->get()->pluck('customer.name')->implode(', ');
    }

    /** Asks ?api= three things at once, and answers with how many microseconds that took. */
    public function quotes()
    {
        $start = hrtime(true);
        $multi = curl_multi_init();
        foreach (range(1, 3) as $i) {
            $handles[] = $curl = curl_init("$_GET[api]/quotes/$i?wait=200000");
            curl_setopt_array($curl, [CURLOPT_RETURNTRANSFER => true, CURLOPT_PROXY => '']);
            curl_multi_add_handle($multi, $curl);
        }
        while (curl_multi_exec($multi, $running) == CURLM_OK && $running) {
            curl_multi_select($multi);
        }
        return (string) intdiv(hrtime(true) - $start, 1000);
    }
}
