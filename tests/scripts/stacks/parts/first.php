<?php

probe();
