<?php
// A worker that does a job for each line of its input.
function job() { usleep(1000); }

echo "waiting\n";
while (fgets(STDIN) !== false) {
    job();
}
