"""Namespaces: one delete invalidates a group of keys."""

import base64
import subprocess

import pytest
from support import (
    BINARY,
    Op,
    encode_packet,
    find_nodes_with_key,
    make_config,
    run_in_parallel,
    wait_until,
)
from support.cluster_helpers import wait_until_down
from support.values import MultiProtocolClient, list_stored_keys

USER_KEYS = ["user:info:1001", "user:friends:1001", "user:posts:1001:page:2"]
VERSION_KEY = "user::1001~mcs~n0"


def start_namespace_sidecar(env, nodes, segments=(1, 3), **route):
    route = {"prefix": "user:", "namespace": {"segments": list(segments)}, **route}
    return env.start_sidecar(make_config(nodes, routes=[route]))


@pytest.mark.parametrize("protocol", MultiProtocolClient.PROTOCOLS)
@pytest.mark.parametrize("route", [{}, {"copies": 3, "stampede": {"serve_stale": "1m"}}])
def test_one_delete_invalidates_namespace_for_every_sidecar(env, protocol, route):
    nodes = env.start_nodes(3)
    writer, reader = (
        MultiProtocolClient(start_namespace_sidecar(env, nodes, **route), protocol)
        for _ in range(2)
    )
    other_keys = ["user:info:1002", "user:1001", "user:info:10011"]
    for value in (b"1", b"2", b"3"):
        assert all(writer.store("set", key, value, ttl=100) for key in USER_KEYS + other_keys)
        assert {reader.get(key) for key in USER_KEYS * 4} == {value}
        assert writer.delete("user:*:1001")
        assert {reader.get(key) for key in USER_KEYS} == {None}
        assert {reader.get(key) for key in other_keys} == {value}
    assert writer.delete("user:*:never-used")


def test_only_wildcard_deletes_invalidate_namespace(env):
    client = start_namespace_sidecar(env, env.start_nodes(1), [1, 2]).connect()
    keys = ["user:7", "user:7:a", "user:7:a:b", "user:7::"]
    for key, invalidates in [("7:*", True), ("7:*:*", True), ("7:*:b", False), ("*:*", False)]:
        client.set_many(dict.fromkeys(keys, "x"))
        client.delete(f"user:{key}")
        assert len(client.get_many(keys)) == (0 if invalidates else 4), key
    assert client.delete("user:7") == b"DELETED" and len(client.get_many(keys)) == 3
    assert client.execute("md user:7:* I") == b"CLIENT_ERROR a namespace takes only a plain delete"


@pytest.mark.parametrize("route", [{}, {"near_cache": {"max_age": "1m"}}])
def test_pipelined_invalidation_keeps_command_order(env, route):
    client = start_namespace_sidecar(env, env.start_nodes(3), **route).connect()
    a, b = USER_KEYS[:2]
    step = f"set {a} 0 0 1 noreply\r\na\r\nget {a} {a}\r\nget {a}\r\ndelete user:*:1001 noreply\r\n"
    client.send((step + f"set {b} 0 0 1 noreply\r\nb\r\nget {a} {b}\r\n") * 50)
    for _ in range(50):
        replies = [[item.value for item in client.read_items()] for _ in range(3)]
        assert replies == [[b"a", b"a"], [b"a"], [b"b"]]


def test_write_after_pipelined_flush_is_kept(env):
    client = start_namespace_sidecar(env, env.start_nodes(1)).connect()
    client.send(f"set {USER_KEYS[0]} 0 0 1\r\na\r\nflush_all\r\nset {USER_KEYS[1]} 0 0 1\r\nb\r\n")
    assert [client.read_line() for _ in range(3)] == [b"STORED", b"OK", b"STORED"]
    assert client.get_many(USER_KEYS) == {USER_KEYS[1]: b"b"}


def test_lost_version_does_not_restore_old_values(env):
    nodes = env.start_nodes(1)
    client = start_namespace_sidecar(env, nodes, stampede=False).connect()
    for number in range(20):
        assert client.add(USER_KEYS[0], number) == b"STORED"
        assert nodes[0].connect().delete(VERSION_KEY) == b"DELETED"
        assert client.get(USER_KEYS[0]) is None


def test_racing_sidecars_agree_on_new_version(env):
    nodes = env.start_nodes(3)
    sidecars = [start_namespace_sidecar(env, nodes) for _ in range(3)]
    clients = [sidecar.connect() for sidecar in sidecars * 3]
    for _ in range(30):
        clients[0].delete("user:*:1001")
        replies = run_in_parallel(lambda client: client.add("user:lock:1001", "x"), clients)
        assert sorted(replies) == [b"NOT_STORED"] * 8 + [b"STORED"]


@pytest.mark.parametrize("protocol", ["text", "binary"])
def test_multiget_reads_each_namespace_version_once(env, protocol):
    nodes = env.start_nodes(1)
    sidecar = start_namespace_sidecar(env, nodes)
    keys = [f"user:{kind}:{user}" for kind in range(100) for user in range(3)]
    sidecar.connect().set_many(dict.fromkeys(keys, "x"))
    before = nodes[0].get_stats()["cmd_get"]
    client = sidecar.connect()
    if protocol == "text":
        assert len(client.get_many(keys)) == 300
    else:
        client.send(b"".join(encode_packet(Op.GETKQ, key) for key in keys))
        assert [client.read_packet().key.decode() for _ in keys] == keys
    assert nodes[0].get_stats()["cmd_get"] - before == 300 + 3


def test_long_and_binary_keys_stay_distinct_and_in_their_namespace(env):
    nodes = env.start_nodes(2)
    sidecar = start_namespace_sidecar(env, nodes, copies=2)
    text, binary = sidecar.connect(), MultiProtocolClient(sidecar, "binary")
    keys = [f"user:{'k' * size}{suffix}:1001" for size in (214, 215, 216, 239) for suffix in "ab"]
    keys += [f"user:{' ' * 200}:1001", "user:a b:1001", "user:a:1001:~mcs~c1"]
    outside_keys = ["user:a~mcs~c1", "user:a", "user:" + " " * 200]
    for index, key in enumerate(keys + outside_keys):
        assert binary.store("set", key, b"%d" % index)
    assert [int(binary.get(key)) for key in keys + outside_keys] == list(range(len(keys) + 3))
    encoded = base64.b64encode(b"user:a b:1001")
    assert text.execute(b"mg %s b k" % encoded) == b"HD k%s b" % encoded
    assert text.gets(outside_keys[0]).key == outside_keys[0].encode()
    assert binary.delete("user:*:1001")
    assert [key for key in keys + outside_keys if binary.get(key) is not None] == outside_keys


def test_counters_and_cas_work_until_namespace_is_invalidated(env):
    client = start_namespace_sidecar(env, env.start_nodes(2)).connect()
    client.set(USER_KEYS[0], "1")
    assert client.execute(f"incr {USER_KEYS[0]} 2") == b"3"
    assert client.cas(USER_KEYS[0], "4", client.gets(USER_KEYS[0]).cas) == b"STORED"
    cas_value = client.gets(USER_KEYS[0]).cas
    client.delete("user:*:1001")
    assert (
        client.execute(f"incr {USER_KEYS[0]} 2")
        == client.cas(USER_KEYS[0], "5", cas_value)
        == b"NOT_FOUND"
    )


def test_fill_started_before_invalidation_is_rejected(env):
    nodes = env.start_nodes(2)
    writer, reader = (
        start_namespace_sidecar(env, nodes, stampede={"reject_stale_fills": True}) for _ in range(2)
    )
    filler = writer.connect()
    assert filler.get(USER_KEYS[0]) is None
    reader.connect().delete("user:*:1001")
    assert filler.set(USER_KEYS[0], "stale") == b"NOT_STORED"
    assert filler.get(USER_KEYS[0]) is None
    assert filler.set(USER_KEYS[0], "fresh") == b"STORED"


def test_invalidated_key_is_loaded_once(env):
    nodes = env.start_nodes(2)
    sidecar = start_namespace_sidecar(env, nodes, stampede={"max_wait": "10s"})
    clients = [sidecar.connect() for _ in range(8)]
    clients[0].set(USER_KEYS[0], "old")
    clients[0].delete("user:*:1001")

    def read_cache_aside(client):
        return client.get(USER_KEYS[0]) or client.set(USER_KEYS[0], "new")

    assert sorted(run_in_parallel(read_cache_aside, clients)) == [b"STORED"] + [b"new"] * 7


@pytest.mark.parametrize("failed_command", ["delete user:*:1001", f"delete {USER_KEYS[0]}"])
def test_delete_during_version_node_outage_leaves_no_stale_value(env, failed_command):
    nodes = env.start_nodes(2)
    fault_proxies = env.start_fault_proxies(nodes)
    client = start_namespace_sidecar(env, fault_proxies, stampede=False).connect()
    client.set(USER_KEYS[0], "old")
    client.set_many({f"k{n}": "x" for n in range(20)})
    metadata_node = find_nodes_with_key(nodes, VERSION_KEY)[0]
    probe_key = next(key for key in list_stored_keys(metadata_node) if key.startswith("k"))
    fault_proxy = fault_proxies[nodes.index(metadata_node)]
    fault_proxy.refuse_connections()
    wait_until_down(client, probe_key)
    assert client.get(USER_KEYS[0]) is None
    assert client.execute(failed_command).startswith(b"SERVER_ERROR")
    fault_proxy.clear_fault()
    wait_until(lambda: client.get_many([probe_key, probe_key]))
    assert client.get(USER_KEYS[0]) is None


def run_with_routes(tmp_path, routes, *arguments):
    text = f"pools: {{main: {{nodes: [127.0.0.1:1]}}}}\nroutes: [{routes}]\n"
    (tmp_path / "c.yaml").write_text(text)
    return subprocess.run([BINARY, *arguments], cwd=tmp_path, capture_output=True, text=True)


NAMESPACE_ROUTE = "{prefix: 'user:', namespace: {segments: [1, 3]}}"


@pytest.mark.parametrize(
    "routes, message",
    [
        (NAMESPACE_ROUTE + ", {prefix: 'user:info:', copies: 1}", "would leave these keys"),
        (NAMESPACE_ROUTE + ", {prefix: 'user:info:', namespace: {segments: [1, 3]}}", ""),
        (NAMESPACE_ROUTE + ", {prefix: 'user:info:', namespace: off}", ""),
        (NAMESPACE_ROUTE + ", {prefix: 'user:info:', namespace: {segments: [1, 2]}}", ""),
        ("{prefix: 'user:info:', namespace: {segments: [1, 3]}}", "would never match"),
        ("{prefix: a, namespace: {segments: []}}", "at least one segment"),
        ("{prefix: a, namespace: {segments: [1, 1]}}", "duplicate segment"),
    ],
)
def test_check_rejects_routes_that_invalidation_would_miss(tmp_path, routes, message):
    result = run_with_routes(tmp_path, routes, "check", "c.yaml")
    assert result.returncode == bool(message) and message in result.stderr


def test_explain_reports_version_key(tmp_path):
    text = run_with_routes(
        tmp_path, NAMESPACE_ROUTE, "explain", "--config", "c.yaml", USER_KEYS[0]
    ).stdout
    assert f"namespace (segments 1 3; version {VERSION_KEY} on node 127.0.0.1:1)" in text
    assert "user:info:1001~<version>~mcs~v0" in text
