"""Fill fencing: routes with `reject_stale_fills`."""

import itertools
import random
import time

import pytest
from support import make_config, run_in_parallel
from support.cluster_helpers import get_replica_values
from support.protocols import PROTOCOLS

KEY = "user:1"


def start_sidecars(env, nodes, count=2, workers=1, serve_stale="0s", **route):
    stampede = {"reject_stale_fills": True, "max_wait": "20ms", "serve_stale": serve_stale}
    routes = [{"prefix": "", "stampede": stampede, **route}]
    return [
        env.start_sidecar(make_config(nodes, workers=workers, routes=routes)) for _ in range(count)
    ]


@pytest.fixture
def node(env):
    return env.start_node()


@pytest.fixture
def sidecars(env, node):
    return start_sidecars(env, [node])


@pytest.mark.parametrize("options", [{}, {"workers": 3}, {"copies": 3}, {"near_cache": "on"}])
def test_fill_is_rejected_after_write_through_any_sidecar(env, options):
    nodes = env.start_nodes(3)
    sidecars = start_sidecars(env, nodes, **options)
    cases = itertools.product(PROTOCOLS, ("set", "add"), sidecars, (None, b"new"))
    for number, (protocol, command, writer_sidecar, written) in enumerate(cases):
        key = f"user:{number}"
        reader, writer = protocol(sidecars[0].connect()), protocol(writer_sidecar.connect())
        assert reader.get(key) is None
        assert writer.store("set", key, written) if written else writer.delete(key) is None
        assert not reader.store(command, key, "stale")
        assert set(get_replica_values(nodes, key)) == {written} - {None}
        writer.delete(key)
        assert reader.get(key) is None
        assert reader.store(command, key, "fresh")
        assert writer.get(key) == b"fresh"


def test_writes_without_preceding_miss_are_not_fenced(sidecars):
    client = sidecars[0].connect()
    assert client.get(KEY) is None
    assert [client.set(KEY, value) for value in "123"] == [b"STORED"] * 3
    assert client.execute(f"incr {KEY} 1") == b"4"
    assert client.cas(KEY, "5", client.gets(KEY).cas) == b"STORED"
    assert sidecars[1].connect().set(KEY, "6") == b"STORED"


def test_each_key_of_multiget_is_fenced(sidecars):
    reader, writer = (sidecar.connect() for sidecar in sidecars)
    assert reader.get_many(["a", "b"]) == {}
    writer.delete("a")
    reader.send("set a 0 0 1 noreply\r\nx\r\nset b 0 0 1 noreply\r\nx\r\n")
    assert reader.get_many(["a", "b"]) == {"b": b"x"}


def test_fill_from_another_pooled_connection_is_fenced(sidecars, node):
    miss_client, fill_client = sidecars[0].connect(), sidecars[0].connect()
    assert miss_client.get(KEY) is None
    sidecars[1].connect().delete(KEY)
    assert fill_client.set(KEY, "stale") == b"NOT_STORED"
    assert node.get(KEY) is None


def test_stale_fill_is_rejected_after_newer_miss(sidecars, node):
    slow_reader, fast_reader = sidecars[0].connect(), sidecars[0].connect()
    assert slow_reader.get(KEY) is None
    sidecars[1].connect().delete(KEY)
    assert fast_reader.get(KEY) is None
    assert slow_reader.set(KEY, "stale") == b"NOT_STORED"
    assert fast_reader.set(KEY, "fresh") == b"STORED"


def test_rejected_write_does_not_leave_previous_value(sidecars, node):
    client = sidecars[0].connect()
    assert client.get(KEY) is None
    sidecars[1].connect().set(KEY, "first")
    assert client.get(KEY) == b"first"
    client.set(KEY, "second")
    assert node.get(KEY) in (None, b"second")
    assert client.set(KEY, "third") == b"STORED"


def test_refill_of_stale_item_is_fenced(env, node):
    reader, writer = (
        sidecar.connect() for sidecar in start_sidecars(env, [node], serve_stale="100s")
    )
    node.connect().set(KEY, "old", ttl=100)
    assert reader.get(KEY) is None
    writer.delete(KEY)
    assert reader.set(KEY, "stale") == b"NOT_STORED"


@pytest.mark.parametrize("options", [{}, {"workers": 2, "copies": 2}])
def test_racing_readers_never_leave_stale_row(env, options):
    nodes = env.start_nodes(2)
    sidecars = start_sidecars(env, nodes, **options)
    clients = [sidecar.connect() for sidecar in sidecars for _ in range(3)]
    rngs = {client: random.Random(seed) for seed, client in enumerate(clients)}
    rows = {}
    rejected_count = 0

    def read_or_update(client, key):
        time.sleep(rngs[client].random() / 500)
        if client is clients[0]:
            rows[key] = b"new"
            client.delete(key)
        elif not client.get_many([key, "other"]):
            row = rows.get(key, b"old")
            time.sleep(rngs[client].random() / 1000)
            return client.set(key, row)

    for key in (f"user:{index}" for index in range(150)):
        rejected_count += run_in_parallel(
            lambda client: read_or_update(client, key), clients
        ).count(b"NOT_STORED")
        assert b"old" not in get_replica_values(nodes, key)
    assert rejected_count > 0
