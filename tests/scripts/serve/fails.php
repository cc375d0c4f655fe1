<?php
// It reads $_SERVER, as every framework does.
http_response_code($_SERVER['REQUEST_METHOD'] === 'GET' ? 500 : 200);
