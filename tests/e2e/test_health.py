"""Node failures: detection, replies to clients during the outage, and recovery."""

import time

import pytest
from support import Op, make_config, run_in_parallel, wait_until
from support.cluster_helpers import (
    find_keys_on_node,
    find_replica_nodes,
    get_hit_count,
    get_or_none,
    measure_seconds,
    populate_keys,
    wait_until_down,
    wait_until_up,
)

TIMEOUT = 0.7
SHORT_TIMEOUT = {"timeout": "700ms"}


class HealthFixture:
    """Three nodes that store 100 keys, the first node behind a FaultProxy."""

    def __init__(self, env, **settings):
        self.nodes = env.start_nodes(3)
        self.fault_proxy = env.start_fault_proxy(self.nodes[0])
        self.sidecar = env.start_sidecar(
            make_config([self.fault_proxy, *self.nodes[1:]], **settings)
        )
        self.client = self.sidecar.connect()
        self.keys = populate_keys(self.client, "key:", 100)
        self.proxied_keys = find_keys_on_node(self.nodes[0], self.keys)
        self.other_keys = [key for key in self.keys if key not in self.proxied_keys]


@pytest.mark.parametrize(
    "fault", ["refuse_connections", "reset_connections", "stall_traffic", "corrupt_replies"]
)
def test_node_failure_affects_only_its_keys_and_node_recovers(env, fault):
    cluster = HealthFixture(env, **SHORT_TIMEOUT)
    client, (probe_key, *unavailable_keys) = cluster.client, cluster.proxied_keys
    getattr(cluster.fault_proxy, fault)()
    wait_until_down(client, probe_key)
    cluster.sidecar.wait_for_log("is down")
    log_line_count = len(cluster.sidecar.read_log().splitlines())

    def use_every_key():
        for key in unavailable_keys:
            assert client.get(key) is None
            assert client.set(key, "new").startswith(b"SERVER_ERROR ")
            assert client.add(key, "new").startswith(b"SERVER_ERROR ")
        assert {client.get(key) for key in cluster.other_keys} == {b"old"}

    assert measure_seconds(use_every_key) < 3 * TIMEOUT  # A timeout per key would take 60 s.
    assert cluster.sidecar.connect().binary_set(unavailable_keys[0], "new").status == 0x86
    assert not any(find_keys_on_node(node, cluster.proxied_keys) for node in cluster.nodes[1:])
    assert len(cluster.sidecar.read_log().splitlines()) == log_line_count

    cluster.fault_proxy.clear_fault()
    assert measure_seconds(lambda: wait_until_up(client, probe_key)) < 4  # 2 s, on an idle machine.
    cluster.sidecar.wait_for_log("is up")
    assert cluster.sidecar.read_log().count(f"node {cluster.fault_proxy.address} ") == 2


def test_down_node_is_probed_without_traffic(env):
    cluster = HealthFixture(env)
    cluster.fault_proxy.refuse_connections()
    wait_until_down(cluster.client, cluster.proxied_keys[0])
    connection_count = cluster.fault_proxy.connection_count
    cluster.fault_proxy.clear_fault()
    wait_until(lambda: cluster.fault_proxy.connection_count > connection_count)


def test_slow_node_is_not_marked_down_during_burst(env):
    cluster = HealthFixture(env, **SHORT_TIMEOUT)
    key = cluster.proxied_keys[0]
    cluster.client.set(key, bytes(40_000))
    cluster.fault_proxy.delay_replies(
        0.03
    )  # For each 64 KiB, so the burst outlasts several timeouts.
    burst = f"gat 0 {key}\r\n" * 20

    def read_burst(client):
        client.send(burst)
        return [len(client.read_items()) for _ in range(20)]

    assert (
        run_in_parallel(read_burst, [cluster.sidecar.connect() for _ in range(5)]) == [[1] * 20] * 5
    )
    assert cluster.fault_proxy.connection_count == 1


def test_process_pause_does_not_mark_node_down(env):
    cluster = HealthFixture(env, **SHORT_TIMEOUT)
    node, key = cluster.nodes[0], cluster.proxied_keys[0]
    hit_count = get_hit_count(node)
    cluster.fault_proxy.stall_replies()
    cluster.client.send(f"get {key}\r\n")
    wait_until(lambda: get_hit_count(node) > hit_count)
    cluster.sidecar.pause()
    cluster.fault_proxy.clear_fault()
    time.sleep(2 * TIMEOUT)
    cluster.sidecar.resume()
    assert cluster.client.read_items()[0].value == b"old"
    assert len(cluster.client.get_many(cluster.keys)) == 100
    assert cluster.fault_proxy.connection_count == 1


def test_read_succeeds_after_idle_connection_is_blackholed(env):
    cluster = HealthFixture(env, **SHORT_TIMEOUT)
    time.sleep(1.1)
    cluster.fault_proxy.blackhole_connections()
    assert cluster.client.get(cluster.proxied_keys[0]) == b"old"


def test_node_that_closes_idle_connections_stays_up(env):
    cluster = HealthFixture(env)
    cluster.fault_proxy.close_connections()
    assert cluster.client.get(cluster.proxied_keys[0]) == b"old"


def test_starts_and_serves_with_nodes_down_or_unresolvable(env):
    running_node, late_node = env.start_node(), env.create_node()
    unresolvable = {"address": "no.such.test:11211", "name": "unresolvable"}
    by_name = {"address": f"localhost:{running_node.port}", "name": running_node.name}
    client = env.start_sidecar(
        make_config([by_name, late_node, unresolvable], dns_servers=env.reserve_address())
    ).connect()
    keys = [f"key:{index}" for index in range(60)]
    stored = [key for key in keys if client.set(key, "value") == b"STORED"]
    assert stored and stored == find_keys_on_node(running_node, keys) == list(client.get_many(keys))
    late_node.start()
    wait_until(
        lambda: [client.set(key, "value") for key in keys] and find_keys_on_node(late_node, keys)
    )


def test_multiget_omits_keys_of_stalled_node_within_one_timeout(env):
    cluster = HealthFixture(env)
    cluster.fault_proxy.stall_traffic()
    start_time = time.monotonic()
    assert list(cluster.client.get_many(cluster.keys)) == cluster.other_keys
    assert time.monotonic() - start_time < 3.5  # One timeout is 2 s.


@pytest.mark.parametrize(
    "on_error, before, after",
    [(None, b"SERVER_ERROR", b"END"), ("miss", b"END", b"END"), ("error", *[b"SERVER_ERROR"] * 2)],
)
def test_failed_read_reply_before_and_after_node_is_marked_down(env, on_error, before, after):
    route = {"prefix": "key:", **({"on_error": on_error} if on_error else {})}
    cluster = HealthFixture(env, routes=[route], **SHORT_TIMEOUT)
    client, key = cluster.client, cluster.proxied_keys[0]
    probe_key = find_keys_on_node(cluster.nodes[0], populate_keys(client, "probe:", 30))[0]
    cluster.fault_proxy.stall_traffic()
    assert client.execute(f"get {key}").split()[0] == before
    wait_until_down(client, probe_key)
    assert client.execute(f"get {key}").split()[0] == after
    assert (cluster.sidecar.connect().execute_binary(Op.GET, key).status == 1) == (after == b"END")
    assert client.set(key, "new").startswith(b"SERVER_ERROR ")
    assert client.execute(f"get {key} {cluster.other_keys[0]}").startswith(b"VALUE ")
    assert client.read_block(3) == b"old"
    assert client.read_line().split()[0] == after


def test_replica_serves_while_other_replica_is_down(env):
    nodes = env.start_nodes(2)
    client = env.start_sidecar(
        make_config(nodes, routes=[{"prefix": "hot:", "copies": 2}])
    ).connect()
    keys = populate_keys(client, "hot:", 20)
    failover_key = find_keys_on_node(nodes[0], keys)[0]
    probe_key = find_keys_on_node(nodes[0], populate_keys(client, "probe:", 20))[0]
    nodes[0].kill()
    wait_until_down(client, probe_key)
    for key in keys:
        assert client.get(key) == b"old"
        assert client.set(key, "new") == b"STORED"
        assert {client.get(key) for _ in range(4)} == {b"new"}
        assert client.get(key + ":absent") is None
    for command in (
        f"incr {failover_key} 1",
        f"add {failover_key} 0 0 1\r\nv",
        f"append {failover_key} 0 0 1\r\nv",
    ):
        assert client.execute(command).startswith(b"SERVER_ERROR ")
    for key in keys:
        assert client.delete(key) == b"DELETED"
        assert client.get(key) is None


def test_possibly_sent_write_is_not_retried(env):
    cluster = HealthFixture(env)
    node, (probe_key, counter, *_) = cluster.nodes[0], cluster.proxied_keys
    cluster.client.set(counter, "0")
    cluster.fault_proxy.stall_replies()
    cluster.client.send(f"incr {counter} 1\r\n")
    wait_until(lambda: node.get(counter) == b"1")
    cluster.fault_proxy.close_connections()
    cluster.fault_proxy.clear_fault()
    assert cluster.client.read_line().startswith(b"SERVER_ERROR ")
    wait_until_up(cluster.client, probe_key)
    assert get_or_none(cluster.client, counter) == b"1"


def test_replicas_span_zones_and_reads_prefer_local_zone(env):
    nodes = env.start_nodes(6)
    zones = dict(zip(nodes, "aabbcc"))
    entries = [{"address": n.address, "name": n.name, "zone": zones[n]} for n in nodes]
    settings = make_config(entries, routes=[{"prefix": "", "copies": 3}])
    client = env.start_sidecar(settings, "--zone", "b").connect()
    keys = populate_keys(client, "key:", 12)
    for key in keys:
        assert sorted(zones[node] for node in find_replica_nodes(nodes, key, 3)) == ["a", "b", "c"]

    before = {node: get_hit_count(node) for node in nodes}
    for key in keys:
        assert {client.get(key) for _ in range(100)} == {b"old"}
    assert sum(get_hit_count(n) - before[n] for n in nodes if zones[n] == "b") > 1000
