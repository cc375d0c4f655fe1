<?php


probe();
