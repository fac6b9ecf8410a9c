<?php

// Logs in by SASL and prints whether a value could be stored. Arguments: PORT USERNAME PASSWORD.
[, $port, $username, $password] = $argv;

$cache = new Memcached();
$cache->setOption(Memcached::OPT_BINARY_PROTOCOL, true);
$cache->setSaslAuthData($username, $password);
$cache->addServer('127.0.0.1', (int) $port);
echo $cache->set('k', 'v') && $cache->get('k') === 'v' ? 'stored' : 'refused';
