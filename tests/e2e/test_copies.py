"""Replication: routes with `copies`."""

import time

import pytest
from support import (
    Op,
    find_nodes_with_key,
    make_config,
    make_replica_key,
    run_in_background,
    wait_until,
)
from support.cluster_helpers import (
    MAX_REPLICA_LAG,
    find_replica_nodes,
    get_hit_count,
    get_or_none,
    get_replica_values,
    make_zone_config,
)

ROUTES = [{"prefix": "hot:", "copies": 3}]
KEY = "hot:key"


@pytest.fixture
def nodes(env):
    return env.start_nodes(4)


@pytest.fixture
def sidecar(env, nodes):
    return env.start_sidecar(make_config(nodes, routes=ROUTES))


@pytest.fixture
def client(sidecar):
    return sidecar.connect()


def test_replicas_use_distinct_nodes_and_primary_placement_is_unchanged(env, nodes, client):
    unreplicated_client = env.start_sidecar(make_config(nodes)).connect()
    for key in (f"hot:{index}" for index in range(20)):
        assert client.set(key, key, flags=5) == b"STORED"
        assert len(set(find_replica_nodes(nodes, key, 3))) == 3
        assert get_replica_values(nodes, key) == [key.encode()] * 3
        assert unreplicated_client.gets(key) == client.gets(key)
    client.set("cold", "value")
    assert get_replica_values(nodes, "cold") == [b"value"]


READS = {
    "get": lambda client: client.get(KEY),
    "gets": lambda client: client.gets(KEY).value,
    "mg": lambda client: client.execute_meta(f"mg {KEY} v")[1],
    "binary": lambda client: client.execute_binary(Op.GET, KEY).value,
}


@pytest.mark.parametrize("read", READS)
def test_hot_key_reads_are_balanced_across_replicas(nodes, sidecar, client, read):
    client.set(KEY, "value")
    replica_nodes = find_replica_nodes(nodes, KEY, 3)
    before = [get_hit_count(node) for node in replica_nodes]
    reader = sidecar.connect()
    assert {READS[read](reader) for _ in range(900)} == {b"value"}
    hit_counts = [get_hit_count(node) - count for node, count in zip(replica_nodes, before)]
    assert all(240 < count < 360 for count in hit_counts), hit_counts


def test_cas_value_from_any_replica_is_valid(client):
    client.set(KEY, 0)
    for iteration in range(20):
        (item,) = {client.gets(KEY) for _ in range(6)}
        assert item.value == b"%d" % iteration
        assert client.cas(KEY, iteration + 1, item.cas) == b"STORED"
        assert client.cas(KEY, "stale", item.cas) == b"EXISTS"


@pytest.mark.parametrize("replica_index", range(3))
def test_killing_any_node_loses_no_hit(nodes, client, replica_index):
    client.set(KEY, "value")
    failed_node = find_replica_nodes(nodes, KEY, 3)[replica_index]
    assert {client.get(KEY) for _ in range(10)} == {b"value"}
    failed_node.kill()
    deadline = time.monotonic() + MAX_REPLICA_LAG
    while time.monotonic() < deadline:
        assert client.get(KEY) == b"value"
        time.sleep(0.002)
    assert client.get_many([KEY, "hot:absent"]) == {KEY: b"value"}


def test_evicted_replica_is_not_a_miss(nodes, client):
    client.set(KEY, "value")
    for index, node in list(enumerate(find_replica_nodes(nodes, KEY, 3)))[1:]:
        assert node.connect().delete(make_replica_key(KEY, index)) == b"DELETED"
    assert {client.get(KEY) for _ in range(30)} == {b"value"}


def test_hot_key_written_directly_is_replicated_by_read_repair(env, nodes, client):
    env.start_sidecar(make_config(nodes)).connect().set(KEY, "value", ttl=1000)
    wait_until(lambda: client.get(KEY) and len(get_replica_values(nodes, KEY)) == 3)
    for index, node in enumerate(find_replica_nodes(nodes, KEY, 3)):
        assert 0 < node.get_ttl(make_replica_key(KEY, index)) <= 1001


@pytest.mark.parametrize("value", [b"new", None], ids=["rewritten", "deleted"])
def test_direct_write_to_primary_is_visible_within_one_second(env, nodes, client, value):
    client.set(KEY, "old")
    primary, replica, _ = find_replica_nodes(nodes, KEY, 3)
    reader = env.start_sidecar(make_zone_config(replica, nodes, routes=ROUTES)).connect()
    with run_in_background(lambda: reader.get(KEY)):  # Reads must not extend the lag.
        primary.connect().set(KEY, value) if value else primary.connect().delete(KEY)
        time.sleep(MAX_REPLICA_LAG)
    assert {reader.get(KEY) for _ in range(9)} == {value}


WRITES = {
    f"set {KEY} 0 0 2\r\n77": b"77",
    f"replace {KEY} 0 0 2\r\n77": b"77",
    f"append {KEY} 0 0 1\r\n7": b"107",
    f"prepend {KEY} 0 0 1\r\n7": b"710",
    f"incr {KEY} 5": b"15",
    f"ma {KEY}": b"11",
    f"delete {KEY}": None,
    f"md {KEY}": None,
    f"touch {KEY} -1": None,
    f"set {KEY} 0 -1 1\r\n7": None,
}


def test_every_replica_is_current_or_absent_after_any_write(nodes, client):
    def store_all_replicas():
        # A read repair from the previous iteration deletes its replica if it races with this set.
        client.set(KEY, "10")
        return get_replica_values(nodes, KEY) == [b"10"] * 3

    for command, value in WRITES.items():
        wait_until(store_all_replicas)
        client.execute(command)
        assert set(get_replica_values(nodes, KEY)) <= {value}, command
        assert {client.get(KEY) for _ in range(6)} == {value}, command


@pytest.mark.parametrize("command", [f"touch {KEY} 100", f"gat 100 {KEY}", f"mg {KEY} T100"])
def test_shortened_ttl_applies_to_every_replica(nodes, client, command):
    client.set(KEY, "value", ttl=5000)
    replica_nodes = find_replica_nodes(nodes, KEY, 3)
    client.execute(command)
    for index, node in enumerate(replica_nodes):
        assert node.get_ttl(make_replica_key(KEY, index)) in (None, *range(80, 101))


def test_maximum_length_keys_have_distinct_replica_keys(nodes, client):
    values = {
        "hot:".ljust(size - 1, "x") + suffix: suffix for size in (243, 244, 250) for suffix in "ab"
    }
    client.set_many(values)
    wait_until(lambda: sum(node.get_stats()["curr_items"] for node in nodes) == 3 * len(values))
    find_nodes_with_key(nodes, list(values)[-1])[0].kill()
    for key, value in values.items():
        assert {get_or_none(client, key) for _ in range(6)} == {value.encode()}


def test_application_keys_do_not_collide_with_replica_keys(client):
    colliding_keys = [
        make_replica_key(KEY, 1),
        make_replica_key(KEY, 2),
        make_replica_key(make_replica_key(KEY, 1), 1),
    ]
    client.set(KEY, "original")
    assert client.get_many(colliding_keys) == {}
    client.set_many({key: key for key in colliding_keys})
    assert {client.get(KEY) for _ in range(9)} == {b"original"}
    assert client.delete(KEY) == b"DELETED"
    assert client.get_many(colliding_keys) == {key: key for key in colliding_keys}


def test_replicas_are_current_on_nodes_without_cas(env):
    client = env.start_sidecar(make_config(env.start_nodes(3, "-C"), routes=ROUTES)).connect()
    for iteration in range(10):
        assert client.set(KEY, iteration) == b"STORED"
        assert client.execute(f"incr {KEY} 100") == b"%d" % (iteration + 100)
        assert {client.get(KEY) for _ in range(6)} == {b"%d" % (iteration + 100)}
