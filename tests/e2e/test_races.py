"""Two sidecars and three replicas: conditional writes stay atomic, and replicas converge."""

import time

import pytest
from support import make_config, run_in_background, run_in_parallel, wait_until
from support.cluster_helpers import (
    MAX_REPLICA_LAG,
    find_replica_nodes,
    get_replica_values,
    make_zone_config,
)

ROUTES = [{"prefix": "", "copies": 3}]


@pytest.fixture
def nodes(env):
    return env.start_nodes(3)


@pytest.fixture(params=[1, pytest.param(2, marks=pytest.mark.workers)], ids="{}-workers".format)
def connect_clients(request, env, nodes):
    """Returns a function that connects `count` clients, half to each sidecar."""
    settings = make_config(nodes, routes=ROUTES, workers=request.param)
    sidecars = [env.start_sidecar(settings) for _ in range(2)]
    return lambda count: [sidecars[index % 2].connect() for index in range(count)]


def test_exactly_one_of_fifty_racing_adds_is_stored(nodes, connect_clients):
    clients = connect_clients(50)
    for key in (f"lock:{iteration}" for iteration in range(5)):
        replies = run_in_parallel(lambda index: clients[index].add(key, index), range(50))
        assert sorted(replies) == [b"NOT_STORED"] * 49 + [b"STORED"]
        assert set(get_replica_values(nodes, key)) == {b"%d" % replies.index(b"STORED")}


def test_concurrent_increments_lose_no_update(nodes, connect_clients):
    clients = connect_clients(10)
    clients[0].set("total", "0")
    counts = run_in_parallel(
        lambda c: [int(c.execute("incr total 1")) for _ in range(100)], clients
    )
    assert sorted(sum(counts, [])) == list(range(1, 1001))
    assert set(get_replica_values(nodes, "total")) == {b"1000"}


def test_cas_loops_lose_no_update(nodes, connect_clients):
    clients = connect_clients(6)
    clients[0].set("total", "0")

    def try_increment(client):
        item = client.gets("total")
        return client.cas("total", int(item.value) + 1, item.cas) == b"STORED"

    run_in_parallel(
        lambda c: [wait_until(lambda: try_increment(c), interval=0) for _ in range(30)], clients
    )
    assert set(get_replica_values(nodes, "total")) == {b"180"}


def test_every_replica_is_current_or_absent_after_racing_writes(nodes, connect_clients):
    clients = connect_clients(8)
    keys = [f"key:{index}" for index in range(200)]

    def write_keys(index):
        for key in keys:
            if index == 7:
                clients[index].delete(key)
            elif index == 6:
                clients[index].get_many([key] * 3)
            else:
                assert clients[index].set(key, index) == b"STORED"

    def has_converged(key):
        primary = {value for node in nodes if (value := node.get(key))}
        return set(get_replica_values(nodes, key)) <= primary

    run_in_parallel(write_keys, range(8))
    for key in keys:
        wait_until(lambda: has_converged(key), timeout=3)


def test_replicas_are_stale_for_under_one_second_after_writer_crash(env, nodes):
    fault_proxies = env.start_fault_proxies(nodes)
    killed_sidecar = env.start_sidecar(make_config(fault_proxies, routes=ROUTES, timeout="10s"))
    writer = killed_sidecar.connect()
    writer.set("key", "old")
    primary, replica, _ = find_replica_nodes(nodes, "key", 3)
    surviving_sidecar = env.start_sidecar(make_zone_config(replica, nodes, routes=ROUTES))
    reader, background_reader = surviving_sidecar.connect(), surviving_sidecar.connect()
    with run_in_background(lambda: background_reader.get("key")):
        for fault_proxy in fault_proxies:
            if fault_proxy.node is not primary:
                fault_proxy.stall_traffic()
        writer.send("set key 0 0 3\r\nnew\r\n")
        wait_until(lambda: primary.get("key") == b"new")
        killed_sidecar.kill()
        time.sleep(MAX_REPLICA_LAG)
        assert {reader.get("key") for _ in range(30)} == {b"new"}


@pytest.mark.parametrize("command, value", [("append", "x" * 2000), ("prepend", "short")], ids=len)
def test_read_modify_write_concatenation_is_rejected_without_cas(env, command, value):
    routes = [{"prefix": "", "compress": True, "split": True}]
    client = env.start_sidecar(make_config(env.start_nodes(1, "-C"), routes=routes)).connect()
    assert client.set("key", value) == b"STORED"
    assert client.store(command, "key", "more").startswith(b"SERVER_ERROR a node run with -C ")
    assert client.get("key") == value.encode()
