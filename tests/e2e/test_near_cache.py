"""Routes with `near_cache`."""

import itertools
import time

import pytest
import yaml
from support import make_config, run_in_background, run_in_parallel, wait_until
from support.protocols import PROTOCOLS, TextClient
from support.values import make_random_bytes, write_key_file

KEY = "hot:key"


@pytest.fixture
def node(env):
    return env.start_node()


def start_near_cache_sidecar(env, nodes, workers=1, copies=1, **near_cache):
    near_cache = {"max_age": "1h", **near_cache}
    route = {"prefix": "hot:", "copies": copies, "near_cache": near_cache, "stampede": "off"}
    return env.start_sidecar(make_config(nodes, workers=workers, routes=[route]))


def get_fetch_count(node):
    return node.get_stats()["cmd_get"]


def warm_near_cache(app, key=KEY):
    return [app.get(key) for _ in range(3)][-1]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_fifty_clients_cause_few_fetches_per_max_age(env, node, protocol):
    sidecar = start_near_cache_sidecar(env, [node], max_age="500ms")
    apps = [protocol(sidecar.connect()) for _ in range(50)]
    apps[0].store("set", KEY, "value")
    start_time = time.monotonic()

    def read_for_one_second(app):
        while time.monotonic() < start_time + 1:
            assert app.get(KEY) == b"value"

    run_in_parallel(read_for_one_second, apps)
    assert 2 <= get_fetch_count(node) <= 6 + 4 * (time.monotonic() - start_time) / 0.5


def test_cached_replies_match_node_replies(env, node):
    client, direct = start_near_cache_sidecar(env, [node]).connect(), node.connect()
    client.set(KEY, "value", flags=7)
    client.set("hot:empty", "")
    for key in (KEY, "hot:empty"):
        lines = [f"mg {key} s v f c t k O1", f"mg {key} s c", f"mg {key}"]
        expected = [direct.execute_meta(line) for line in lines], direct.gets(key)
        warm_near_cache(client, key)
        client.execute_meta(lines[0])
        before = get_fetch_count(node)
        assert ([client.execute_meta(line) for line in lines], client.gets(key)) == expected
        assert get_fetch_count(node) == before
    assert client.get_many([KEY, "hot:none", "hot:empty"]) == {KEY: b"value", "hot:empty": b""}
    assert client.cas(KEY, "new", client.gets(KEY).cas) == b"STORED"


def test_direct_write_is_visible_within_max_age(env, node):
    client, direct = (
        start_near_cache_sidecar(env, [node], max_age="200ms").connect(),
        node.connect(),
    )
    for iteration in range(3):
        direct.set(KEY, iteration)
        deadline = time.monotonic() + 0.2
        while time.monotonic() < deadline:
            client.get(KEY)
        assert client.get(KEY) == b"%d" % iteration


def test_age_is_measured_from_fetch_start(env, node):
    fault_proxy = env.start_fault_proxy(node)
    client = start_near_cache_sidecar(env, [fault_proxy], max_age="300ms").connect()
    client.set(KEY, "old")
    client.get(KEY)
    fault_proxy.stall_replies()
    client.send(f"get {KEY}\r\n")
    wait_until(lambda: fault_proxy.stalled_bytes)
    node.connect().set(KEY, "new")
    time.sleep(0.3)
    fault_proxy.clear_fault()
    assert client.read_items()[0].value == b"old"
    assert client.get(KEY) == b"new"


def test_item_is_not_served_after_its_ttl(env, node):
    client = start_near_cache_sidecar(env, [node]).connect()
    client.set(KEY, "value", ttl=5)
    warm_near_cache(client)
    before = get_fetch_count(node)
    assert client.get(KEY) == b"value"
    assert get_fetch_count(node) == before
    wait_until(lambda: node.get(KEY) is None)
    assert client.get(KEY) is None


WRITES = {
    f"set {KEY} 0 0 1\r\n5": b"5",
    f"append {KEY} 0 0 1\r\n5": b"15",
    f"incr {KEY} 1": b"2",
    f"ma {KEY}": b"2",
    f"delete {KEY}": None,
    f"touch {KEY} -1": None,
    f"mg {KEY} T-1": None,
    "flush_all": None,
}


@pytest.mark.parametrize("copies", [1, 2])
def test_any_write_invalidates_key_on_every_worker(env, copies):
    nodes = env.start_nodes(2)
    sidecar = start_near_cache_sidecar(env, nodes, workers=3, copies=copies)
    writer = sidecar.connect()
    readers = [protocol(sidecar.connect()) for protocol in PROTOCOLS for _ in range(3)]
    for write, expected in WRITES.items():
        writer.set(KEY, 1)
        assert {warm_near_cache(reader) for reader in readers} == {b"1"}
        before = sum(map(get_fetch_count, nodes))
        assert {reader.get(KEY) for reader in readers} == {b"1"}
        assert sum(map(get_fetch_count, nodes)) == before
        writer.execute(write)
        assert {reader.get(KEY) for reader in readers} == {expected}, write


def test_connection_reads_its_own_noreply_writes(env, node):
    client = start_near_cache_sidecar(env, [node]).connect()
    script = f"set {KEY} 0 0 1 noreply\r\n%d\r\n" + f"get {KEY}\r\n" * 3
    for _ in range(3):
        client.send("".join(script % iteration for iteration in range(10)))
        values = [int(client.read_items()[0].value) for _ in range(30)]
        assert values == sorted(list(range(10)) * 3)


def test_in_flight_read_does_not_cache_stale_value(env, node):
    fault_proxy = env.start_fault_proxy(node)
    sidecar = start_near_cache_sidecar(env, [fault_proxy], workers=2)
    readers = [sidecar.connect() for _ in range(2)]
    writer = sidecar.connect()
    writer.set(KEY, "old")
    for reader in readers:
        reader.get(KEY)
    fault_proxy.stall_replies()
    for reader in readers:
        reader.send(f"get {KEY}\r\n")
    wait_until(lambda: fault_proxy.stalled_bytes)
    writer.send(f"set {KEY} 0 0 3\r\nnew\r\n")
    fault_proxy.clear_fault()
    assert writer.read_line() == b"STORED"
    for reader in readers:
        reader.read_items()
        assert reader.get(KEY) == b"new"


def test_acknowledged_writes_are_visible_immediately_under_load(env, node):
    sidecar = start_near_cache_sidecar(env, [node], workers=3)
    writer, *clients = [sidecar.connect() for _ in range(7)]
    writer.set(KEY, "first")
    background_clients = itertools.cycle(clients[3:])
    with run_in_background(lambda: next(background_clients).get_many([KEY] * 20)):
        for iteration in range(500):
            writer.set(KEY, iteration)
            assert [client.get(KEY) for client in clients[:3]] == [b"%d" % iteration] * 3


def test_scan_does_not_evict_hot_keys(env, node):
    client = start_near_cache_sidecar(env, [node], size="64KiB").connect()
    hot_keys = [f"hot:{index}" for index in range(20)]
    client.set_many(dict.fromkeys(hot_keys, "v" * 500))
    for _ in range(50):
        client.get_many(hot_keys)
    for batch in range(50):
        scan_keys = [f"hot:scan:{batch}:{index}" for index in range(100)]
        node.connect().set_many(dict.fromkeys(scan_keys, "v" * 500))
        assert len(client.get_many(scan_keys)) == len(client.get_many(scan_keys)) == 100
    before = get_fetch_count(node)
    assert len(client.get_many(hot_keys)) == 20
    assert get_fetch_count(node) == before


def test_cached_bytes_do_not_exceed_size(env, node):
    client = start_near_cache_sidecar(env, [node], size="1MiB").connect()
    keys = [f"hot:{index}" for index in range(100)]
    for key in keys:
        client.set(key, "v" * 50_000)
        warm_near_cache(client, key)
    node.connect().execute("flush_all")
    assert 15 <= len(client.get_many(keys)) <= 20


def test_missing_hot_key_is_loaded_once(env, node):
    route = {"prefix": "", "near_cache": "on", "stampede": {"max_wait": "10s"}}
    sidecar = env.start_sidecar(make_config([node], routes=[route]))
    apps = [TextClient(sidecar.connect()) for _ in range(20)]
    apps[0].store("set", KEY, "old")
    warm_near_cache(apps[0])
    apps[0].delete(KEY)

    def read_cache_aside(app):
        if (value := app.get(KEY)) is None:
            time.sleep(0.05)
            app.store("set", KEY, "new")
        return value

    assert sorted(run_in_parallel(read_cache_aside, apps), key=bool) == [None] + [b"new"] * 19


def test_meta_clients_see_stale_flags_of_invalidated_item(env, node):
    client = start_near_cache_sidecar(env, [node]).connect()
    client.set(KEY, "old")
    client.execute(f"md {KEY} I")
    assert warm_near_cache(client) == b"old"
    flags = [set(client.execute_meta(f"mg {KEY} v")[0].split()[2:]) for _ in range(3)]
    assert flags == [{b"W", b"X"}, {b"Z", b"X"}, {b"Z", b"X"}]


@pytest.mark.parametrize("owner_caches", [True, False])
def test_namespace_invalidation_removes_only_its_keys(env, node, owner_caches):
    cached_settings = {"namespace": {"segments": [1, 3]}, "near_cache": {"max_age": "1h"}}
    routes = [{"prefix": "user:info:", **cached_settings}, {"prefix": "user:", **cached_settings}]
    if not owner_caches:
        del routes[1]["near_cache"]
    sidecar = env.start_sidecar(make_config([node], workers=3, routes=routes))
    writer, *readers = [sidecar.connect() for _ in range(7)]
    writer.set_many({"user:info:1": "a", "user:info:2": "b"})
    for reader in readers:
        assert (warm_near_cache(reader, "user:info:1"), warm_near_cache(reader, "user:info:2")) == (
            b"a",
            b"b",
        )
    writer.delete("user:*:1")
    before = get_fetch_count(node)
    assert {reader.get("user:info:2") for reader in readers} == {b"b"}
    assert get_fetch_count(node) == before
    assert not any(reader.get_many(["user:info:1"] * 2) for reader in readers)


@pytest.mark.parametrize(
    "value", [b"text " * 1000, make_random_bytes(1_200_000)], ids=["compressed", "split"]
)
def test_transformed_values_are_cached_decoded(env, node, value):
    transforms = {"compress": True, "split": True, "encrypt": {"key_files": [write_key_file(env)]}}
    route = {"prefix": "", "near_cache": {"max_age": "1h"}, **transforms}
    client = env.start_sidecar(make_config([node], routes=[route])).connect()
    client.set(KEY, value, flags=9)
    warm_near_cache(client)
    before = get_fetch_count(node)
    assert client.gets(KEY)[1:3] == (value, 9)
    assert get_fetch_count(node) == before
    assert client.store("append", KEY, "!") == b"STORED"
    assert client.get(KEY) == value + b"!"


def test_write_between_reloads_invalidates_cached_value(env, node):
    sidecar = start_near_cache_sidecar(env, [node], workers=2)
    cached_settings = yaml.safe_load(sidecar.config_path.read_text())
    writer, *readers = [sidecar.connect() for _ in range(4)]
    for iteration in (b"1", b"2", b"3"):
        sidecar.reload({**cached_settings, "routes": []})
        writer.set(KEY, iteration)
        sidecar.reload(cached_settings)
        assert {warm_near_cache(reader) for reader in readers} == {iteration}
