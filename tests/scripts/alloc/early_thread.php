<?php
// The first thread of builds/threads.c. PHP must outlast the others.
require __DIR__ . '/thread.php';

while (!file_exists(getenv('DONE_FILE'))) {
    usleep(1000);
}
