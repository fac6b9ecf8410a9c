<?php

// Stores each line of standard input as a key. Arguments: options as JSON, then HOST:PORT:WEIGHT.
$client = new Memcached();
foreach (json_decode($argv[1], true) as $option => $value) {
    $constant = is_string($value) && $option !== 'PREFIX_KEY' ? constant("Memcached::$value") : $value;
    $client->setOption(constant("Memcached::OPT_$option"), $constant) or exit(1);
}
foreach (array_slice($argv, 2) as $server) {
    [$host, $port, $weight] = explode(':', $server);
    $client->addServer($host, (int) $port, (int) $weight);
}
foreach (file('php://stdin', FILE_IGNORE_NEW_LINES) as $key) {
    $client->set($key, 'v') or exit(1);
}
