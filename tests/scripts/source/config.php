<?php
putenv('DB_PASSWORD=' . strtolower('HUNTER2'));
