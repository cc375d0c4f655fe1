<?php
namespace App;

use Symfony\Component\Messenger\{Envelope, Transport\Receiver\ReceiverInterface};

class Resize { function run() { usleep(20000); } }
class Mail { function run() { usleep(1000); } }
class Charge { function run() { throw new \RuntimeException('declined'); } }

class Handler { function __invoke($message) { $message->run(); } }

/** Each line of stdin is the class of a message. */
class Inbox implements ReceiverInterface
{
    public function get(): iterable { return ($class = trim(fgets(STDIN))) ? [new Envelope(new ("App\\$class"))] : exit; }
    public function ack(Envelope $envelope): void {}
    public function reject(Envelope $envelope): void {}
}
