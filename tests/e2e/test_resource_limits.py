"""Memory, connections and file descriptors stay bounded, whatever clients and nodes do."""

import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import (
    SANITIZED,
    make_config,
    make_pool,
    run_in_background,
    run_in_parallel,
    wait_until,
)
from support.cluster_helpers import (
    find_replica_nodes,
    get_hit_count,
    get_or_none,
    get_replica_values,
    populate_keys,
)

MIB = 1 << 20
MEMORY_LIMIT = 32 * MIB
BASE_MEMORY = 20 * MIB  # Outside memory_limit: code, stacks, tables, pending invalidations.
LARGE_VALUE = bytes(range(250)) * 2000


def start_limited_sidecar(env, nodes, launcher=(), **settings):
    settings = make_config(nodes, memory_limit=f"{MEMORY_LIMIT // MIB}MiB", **settings)
    return env.start_sidecar(settings, launcher=launcher)


def assert_peak_memory_bounded(sidecar):
    assert SANITIZED or sidecar.get_peak_memory() < MEMORY_LIMIT + BASE_MEMORY


def assert_memory_released(sidecar):
    wait_until(lambda: SANITIZED or sidecar.get_resident_memory() < BASE_MEMORY)


def assert_serves_requests(client):
    for iteration in range(50):
        assert client.set("other", iteration) == b"STORED"
        assert client.get("other") == b"%d" % iteration


def send_until_blocked(client, data):
    """Sends as much of `data` as the sidecar takes before it stops reading or closes."""
    client.socket.settimeout(0.5)
    data = memoryview(data)
    with suppress(TimeoutError, ConnectionError):
        while data:
            data = data[client.socket.send(data) :]
    client.socket.settimeout(20)


def wait_until_idle(node):
    def is_idle():
        hit_count = get_hit_count(node)
        time.sleep(0.2)
        return 0 < hit_count == get_hit_count(node)

    wait_until(is_idle)


def test_client_that_never_reads_gets_backpressure(env):
    node = env.start_node()
    sidecar = start_limited_sidecar(env, [node])
    slow_consumer, other_client = sidecar.connect(), sidecar.connect()
    slow_consumer.set("large", LARGE_VALUE)
    send_until_blocked(slow_consumer, b"get large\r\n" * 100_000)
    wait_until_idle(node)
    assert_serves_requests(other_client)
    for _ in range(200):
        assert slow_consumer.read_items()[0].value == LARGE_VALUE
    assert_peak_memory_bounded(sidecar)
    slow_consumer.close()
    assert_memory_released(sidecar)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.workers)])
def test_clients_that_never_read_do_not_starve_others(env, workers):
    node = env.start_node("-m", "256")
    sidecar = start_limited_sidecar(env, [node], workers=workers)
    keys = populate_keys(node.connect(), "large:", 200, LARGE_VALUE)
    slow_consumers = [sidecar.connect() for _ in range(40)]
    for index, client in enumerate(slow_consumers):
        client.send("".join(f"get {key}\r\n" for key in keys[index * 5 :] + keys))
    wait_until_idle(node)
    assert_serves_requests(sidecar.connect())
    assert_peak_memory_bounded(sidecar)
    for client in slow_consumers:
        client.close()
    assert_memory_released(sidecar)


def test_multiget_larger_than_memory_limit_is_streamed(env):
    nodes = env.start_nodes(2, "-m", "256")
    sidecar = start_limited_sidecar(env, nodes)
    client = sidecar.connect()
    keys = populate_keys(client, "large:", 300, LARGE_VALUE)
    client.send(f"get {' '.join(keys)}\r\n")
    wait_until_idle(nodes[0])
    assert_serves_requests(sidecar.connect())
    for key in keys:
        assert client.read_line() == f"VALUE {key} 0 {len(LARGE_VALUE)}".encode()
        assert client.read_block(len(LARGE_VALUE)) == LARGE_VALUE
    assert client.read_line() == b"END"
    assert_peak_memory_bounded(sidecar)
    assert_memory_released(sidecar)


@pytest.mark.parametrize("line_prefix", [b"set ", b"get "])
def test_unterminated_line_closes_connection(env, line_prefix):
    sidecar = start_limited_sidecar(env, env.start_nodes(1))
    client = sidecar.connect()
    send_until_blocked(client, line_prefix + b"key " * (25 * MIB))
    with suppress(ConnectionResetError):
        reply = client.read_to_end()
        assert reply == b"" or reply.startswith(b"CLIENT_ERROR ")
    assert_serves_requests(sidecar.connect())
    assert_peak_memory_bounded(sidecar)


def test_incomplete_values_use_bounded_memory(env):
    sidecar = start_limited_sidecar(env, env.start_nodes(1))
    requests = [b"set key 0 0 1000000\r\n" + bytes(999_000)] * 100
    requests.append(b"set key 0 0 2000000000\r\n" + bytes(100 * MIB))
    clients = [sidecar.connect() for _ in requests]
    run_in_parallel(lambda pair: send_until_blocked(*pair), zip(clients, requests))
    assert_serves_requests(sidecar.connect())
    assert_peak_memory_bounded(sidecar)
    for client in clients:
        client.close()
    assert_memory_released(sidecar)
    assert sidecar.connect().set("large", LARGE_VALUE) == b"STORED"


def test_noreply_writes_to_stalled_node_use_bounded_memory(env):
    stalled_node, healthy_node = env.start_nodes(2)
    routes = [{"prefix": "flood:", "pool": "stalled"}, {"prefix": "", "pool": "main"}]
    pools = {"main": make_pool([healthy_node]), "stalled": make_pool([stalled_node], timeout="1s")}
    sidecar = start_limited_sidecar(env, [healthy_node], pools=pools, routes=routes)
    flood = b"".join(
        b"set flood:%d 0 0 2000 noreply\r\n%s\r\n" % (i, bytes(2000)) for i in range(5000)
    )
    stalled_node.pause()

    def send_flood(client):
        for _ in range(4):
            client.send(flood)
        assert client.execute("mn") == b"MN"

    other_client = sidecar.connect()
    with run_in_background(lambda: assert_serves_requests(other_client)):
        run_in_parallel(send_flood, [sidecar.connect() for _ in range(4)])
    assert_peak_memory_bounded(sidecar)


def test_stalled_replica_is_invalidated(env):
    nodes = env.start_nodes(3)
    sidecar = start_limited_sidecar(env, nodes, timeout="1s", routes=[{"prefix": "", "copies": 3}])
    client = sidecar.connect()
    client.set("key", "old")
    replica = find_replica_nodes(nodes, "key", 3)[1]
    replica.pause()
    for iteration in range(200):
        client.send(
            b"set key 0 0 %d noreply\r\n%s%03d\r\n" % (len(LARGE_VALUE) + 3, LARGE_VALUE, iteration)
        )
    assert client.set("key", "last") == b"STORED"
    assert_peak_memory_bounded(sidecar)
    replica.resume()
    wait_until(lambda: set(get_replica_values(nodes, "key")) == {b"last"})
    assert {get_or_none(client, "key") for _ in range(9)} == {b"last"}


def test_ten_thousand_idle_connections_use_bounded_memory(env):
    sidecar = start_limited_sidecar(env, env.start_nodes(1))
    sidecar.connect().set("key", "value")
    clients = [sidecar.connect() for _ in range(10_000)]
    for client in clients:
        client.send("get key\r\n")
    assert all(client.read_items() for client in clients)
    assert_serves_requests(sidecar.connect())
    assert_peak_memory_bounded(sidecar)


def try_noop(client):
    with suppress(ConnectionError):
        return client.execute("mn")


def test_connections_above_max_connections_are_rejected(env):
    sidecar = start_limited_sidecar(env, env.start_nodes(1), max_connections=20)
    clients = [
        wait_until(lambda: try_noop(c := sidecar.connect()) == b"MN" and c) for _ in range(20)
    ]
    assert sidecar.connect().read_to_end() == b"ERROR Too many open connections\r\n"
    assert clients[0].get_stats()["rejected_connections"] >= 1
    clients.pop().close()
    wait_until(lambda: try_noop(sidecar.connect()) == b"MN")


def get_cpu_seconds(sidecar):
    fields = Path(f"/proc/{sidecar.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100


def test_file_descriptor_exhaustion_rejects_connections_without_busy_loop(env):
    sidecar = start_limited_sidecar(env, env.start_nodes(2), launcher=["prlimit", "--nofile=128"])
    first = sidecar.connect()
    assert_serves_requests(first)
    extra_clients = [sidecar.connect() for _ in range(200)]
    replies = [try_noop(client) for client in extra_clients]
    assert replies[0] == b"MN" and replies[-1] in (None, b"ERROR Too many open connections")
    assert len(first.get_many(populate_keys(first, "key:", 20))) == 20

    initial_cpu_seconds = get_cpu_seconds(sidecar)
    time.sleep(0.5)
    assert get_cpu_seconds(sidecar) - initial_cpu_seconds < 0.1
    assert len(sidecar.read_log().splitlines()) < 20

    for client in extra_clients:
        client.close()
    wait_until(lambda: try_noop(sidecar.connect()) == b"MN")
