<?php

// Runs common operations through php-memcached. Arguments: text|binary|session PORT KEY_PREFIX.
[, $mode, $port, $prefix] = $argv;

set_error_handler(fn ($level, $message) => throw new ErrorException($message));

function assert_same($actual, $expected)
{
    if ($actual !== $expected) {
        throw new Exception('expected ' . var_export($expected, true) . ', got ' . var_export($actual, true));
    }
}

function check_cache_operations(Memcached $cache)
{
    assert_same($cache->get('missing'), false);
    assert_same($cache->getResultCode(), Memcached::RES_NOTFOUND);
    assert_same($cache->setMulti(['a' => ['rows' => [1, 2]], 'b' => ''], 600), true);
    assert_same($cache->get('b'), '');
    assert_same($cache->getMulti(['a', 'missing', 'b']), ['a' => ['rows' => [1, 2]], 'b' => '']);

    $cache->set('total', 0);
    for ($i = 0; $i < 20; $i++) {
        $item = $cache->get('total', null, Memcached::GET_EXTENDED);
        assert_same($cache->cas($item['cas'], 'total', $item['value'] + 1), true);
        assert_same($cache->cas($item['cas'], 'total', -1), false);
    }
    assert_same($cache->get('total'), 20);
    assert_same([$cache->increment('total', 5), $cache->decrement('total', 3)], [25, 22]);

    assert_same([$cache->add('lock', 'mine', 30), $cache->add('lock', 'yours', 30)], [true, false]);
    assert_same([$cache->delete('lock'), $cache->add('lock', 'yours', 30)], [true, true]);

    $cache->setOption(Memcached::OPT_COMPRESSION, false);
    $cache->set('list', 'b');
    assert_same([$cache->append('list', 'c'), $cache->prepend('list', 'a')], [true, true]);
    assert_same([$cache->add('list', '', 600), $cache->touch('list', 600)], [false, true]);
    assert_same($cache->get('list'), 'abc');
    assert_same(count($cache->getVersion()), 1);
    assert_same(current($cache->getStats())['get_hits'] > 0, true);
}

function check_sessions(Memcached $cache, $port, $prefix)
{
    $settings = [
        'session.save_handler' => 'memcached',
        'session.save_path' => "127.0.0.1:$port",
        'session.use_cookies' => '0',
        'session.use_strict_mode' => '1',
        'memcached.sess_locking' => '1',
        'memcached.sess_prefix' => $prefix,
    ];
    foreach ($settings as $name => $value) {
        assert_same(ini_set($name, $value) === false, false);
    }
    session_start();
    $id = session_id();
    session_write_close();

    for ($visit = 0; $visit < 5; $visit++) {
        session_id($id);
        session_start();
        assert_same([session_id(), $_SESSION['visits'] ?? 0], [$id, $visit]);
        assert_same($cache->add("lock.$id", 'intruder'), false);
        $_SESSION['visits'] = $visit + 1;
        session_write_close();
        assert_same($cache->get("lock.$id"), false);
    }

    // Strict mode must reject an id it never issued, even one that has just been missed.
    assert_same($cache->get('unissued'), false);
    session_id('unissued');
    session_start();
    assert_same(session_id() === 'unissued', false);
    session_destroy();
}

$cache = new Memcached();
$cache->setOption(Memcached::OPT_BINARY_PROTOCOL, $mode === 'binary');
$cache->setOption(Memcached::OPT_PREFIX_KEY, $prefix);
$cache->addServer('127.0.0.1', (int) $port);
$mode === 'session' ? check_sessions($cache, $port, $prefix) : check_cache_operations($cache);
echo "ok\n";
