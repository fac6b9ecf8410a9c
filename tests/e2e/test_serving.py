"""Sockets, workers, connections to nodes, and broadcast commands."""

import pytest
from support import make_config, make_pool, run_in_parallel, wait_until
from support.cluster_helpers import find_keys_on_node, get_or_none, populate_keys

FAMILIES = ["tcp4", "tcp6", "unix"]


def test_every_socket_family_works_for_clients_and_nodes(env):
    nodes = [env.start_node(family=family) for family in FAMILIES]
    addresses = [env.reserve_address(family) for family in FAMILIES]
    sidecar = env.start_sidecar(make_config(nodes, listen=addresses))
    keys = populate_keys(sidecar.connect(), "key:", 60)
    for address in addresses:
        assert len(env.connect(address).get_many(keys)) == 60
    assert all(find_keys_on_node(node, keys) for node in nodes)


def test_stale_unix_socket_file_is_reused(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1), listen=env.reserve_address("unix")))
    assert sidecar.connect().set("key", "value") == b"STORED"
    sidecar.restart()
    assert sidecar.connect().get("key") == b"value"


def test_serves_without_config_file(env):
    first, second = env.start_nodes(2)
    sidecar = env.start_sidecar(None, "--node", first.address, "--node", second.address)
    keys = populate_keys(sidecar.connect(), "key:", 100)
    assert (
        0 < len(find_keys_on_node(first, keys)) == 100 - len(find_keys_on_node(second, keys)) < 100
    )


@pytest.mark.parametrize("workers", [None, pytest.param(3, marks=pytest.mark.workers)])
def test_each_worker_has_one_connection_per_node(env, workers):
    fault_proxies = env.start_fault_proxies(env.start_nodes(2))
    sidecar = env.start_sidecar(
        make_config(fault_proxies, **({"workers": workers} if workers else {}))
    )
    clients = [sidecar.connect() for _ in range(30)]
    run_in_parallel(lambda client: client.get_many(populate_keys(client, "key:", 20)), clients)
    assert [fault_proxy.connection_count for fault_proxy in fault_proxies] == [workers or 1] * 2
    assert sidecar.get_stats()["threads"] == (workers or 1)


@pytest.mark.workers
@pytest.mark.parametrize("copies", [1, 3])
def test_concurrent_clients_get_their_own_replies(env, copies):
    routes = [{"prefix": "", "copies": copies}]
    sidecar = env.start_sidecar(make_config(env.start_nodes(3), workers=4, routes=routes))
    sidecar.connect().set("total", "0")

    def write_and_read(number):
        client = sidecar.connect()
        for iteration in range(25):
            values = {f"{number}:{i}": b"%d.%d.%d" % (number, iteration, i) * 50 for i in range(8)}
            client.set_many(values)
            assert client.get_many(list(values)) == values
            assert client.execute("incr total 1").isdigit()
        assert client.get_stats()["cmd_set"] >= 200

    run_in_parallel(write_and_read, range(12))
    assert sidecar.connect().execute("incr total 0") == b"300"


@pytest.mark.workers
def test_read_sees_write_acknowledged_by_another_worker(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(2), workers=3))
    clients = [sidecar.connect() for _ in range(6)]
    for iteration in range(60):
        assert clients[iteration % 6].set("key", iteration) == b"STORED"
        assert {client.get("key") for client in clients} == {b"%d" % iteration}


def test_item_size_limit_comes_from_node(env):
    client = env.start_sidecar(make_config([env.start_node("-I", "4m")])).connect()
    value = bytes(range(256)) * (3 << 12)
    assert client.set("key", value) == b"STORED"
    assert client.get("key") == value
    assert client.set("key", value * 2) == b"SERVER_ERROR object too large for cache"
    assert client.get("key") is None

    small_node = env.start_node("-I", "128k", "-o", "slab_chunk_max=65536")
    client = env.start_sidecar(make_config([small_node])).connect()
    assert client.set("key", bytes(100_000)) == b"STORED"
    assert client.set("key", bytes(200_000)) == b"SERVER_ERROR object too large for cache"


def test_flush_all_empties_every_node_of_every_pool(env):
    nodes = env.start_nodes(3)
    settings = make_config(nodes[:2], routes=[{"prefix": "", "pool": "main"}])
    settings["pools"]["other"] = make_pool(nodes[2:])
    settings["routes"].append({"prefix": "other:", "pool": "other"})
    client = env.start_sidecar(settings).connect()
    keys = populate_keys(client, "key:", 30) + populate_keys(client, "other:", 5)
    assert all(find_keys_on_node(node, keys) for node in nodes)
    assert client.execute("flush_all") == b"OK"
    assert not any(find_keys_on_node(node, keys) for node in nodes)


def test_flush_all_honours_delay(env):
    client = env.start_sidecar(make_config(env.start_nodes(2))).connect()
    keys = populate_keys(client, "key:", 20)
    assert client.execute("flush_all 1000") == b"OK"
    assert len(client.get_many(keys)) == 20


def test_flush_all_fails_if_node_is_down(env):
    client = env.start_sidecar(make_config([env.start_node(), env.create_node()])).connect()
    assert client.execute("flush_all").startswith(b"SERVER_ERROR ")


def test_commands_before_half_close_are_answered(env):
    client = env.start_sidecar(make_config(env.start_nodes(3))).connect()
    client.send("".join(f"set k{i} 0 0 1\r\nv\r\nget k{i}\r\n" for i in range(500)) + "get unfin")
    client.half_close()
    expected = "".join(f"STORED\r\nVALUE k{i} 0 1\r\nv\r\nEND\r\n" for i in range(500))
    assert client.read_to_end() == expected.encode()


def test_reconnects_to_restarted_node(env):
    node = env.start_node()
    client = env.start_sidecar(make_config([node])).connect()
    assert client.set("key", "old") == b"STORED"
    node.restart()
    wait_until(lambda: client.set("key", "new") == b"STORED")
    wait_until(lambda: get_or_none(client, "key") == b"new")
