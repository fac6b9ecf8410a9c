"""serve_stale and refresh_early: one caller refills, and no reader waits."""

import time

import pytest
from support import find_nodes_with_key, make_config, run_in_parallel, wait_until
from support.cluster_helpers import wait_until_down
from support.protocols import PROTOCOLS

KEY = "page:home"
STALE_PERIOD = 100


@pytest.fixture
def node(env):
    return env.start_node()


def start_sidecars(env, nodes, stampede, count=1, workers=1, **route):
    routes = [{"prefix": "", "stampede": {"max_wait": "1m", **stampede}, **route}]
    return [
        env.start_sidecar(make_config(nodes, workers=workers, routes=routes)) for _ in range(count)
    ]


def start_serve_stale_sidecars(env, nodes, **options):
    return start_sidecars(env, nodes, {"serve_stale": f"{STALE_PERIOD}s"}, **options)


def store_stale(node, key, value="old"):
    """Stores an item that is at the start of its stale period."""
    node.connect().set(key, value, ttl=STALE_PERIOD)


@pytest.mark.parametrize("options", [{}, {"workers": 3}, {"copies": 3}, {"near_cache": "on"}])
def test_one_caller_refills_while_others_get_stale_value(env, options):
    nodes = env.start_nodes(3)
    sidecars = start_serve_stale_sidecars(env, nodes, count=3, **options)
    cases = {
        f"page:{p.__name__}-{command}": (p, command)
        for p in PROTOCOLS
        for command in ("set", "add")
    }
    sidecars[0].connect().set_many(dict.fromkeys(cases, "old"), ttl=1)
    # Written last, so that once they have expired every node's clock has advanced.
    for node in nodes:
        node.connect().set("clock", "", ttl=1)
    wait_until(lambda: not find_nodes_with_key(nodes, "clock"))
    for key, (protocol, command) in cases.items():
        apps = [protocol(sidecar.connect()) for sidecar in sidecars for _ in range(5)]
        values = run_in_parallel(lambda app: app.get(key), apps)
        assert sorted(values, key=bool) == [None] + [b"old"] * 14
        assert {app.get(key) for app in apps} == {b"old"}
        assert apps[values.index(None)].store(command, key, "new", 60)
        assert not apps[0].store("add", key, "late", 60)
        assert {app.get(key) for app in apps} == {b"new"}


def test_pipelined_gets_and_multigets_get_one_miss(env, node):
    client = start_serve_stale_sidecars(env, [node])[0].connect()
    store_stale(node, KEY)
    client.send(f"get {KEY}\r\n" * 20)
    assert sum(len(client.read_items()) for _ in range(20)) == 19
    store_stale(node, "a")
    assert client.get_many(["a", KEY]) == {KEY: b"old"}
    assert client.get_many(["a", KEY]) == {"a": b"old", KEY: b"old"}


def test_stale_period_is_hidden_from_clients_and_bounded(env, node):
    client = start_serve_stale_sidecars(env, [node])[0].connect()
    for ttl in (60, 30 * 24 * 3600):
        client.set(KEY, "value", ttl=ttl)
        assert client.get_ttl(KEY) == pytest.approx(ttl, abs=3)
        assert node.get_ttl(KEY) == pytest.approx(ttl + STALE_PERIOD, abs=3)
    assert client.execute(f"touch {KEY} 20") == b"TOUCHED"
    assert node.get_ttl(KEY) == pytest.approx(20 + STALE_PERIOD, abs=3)
    client.set(KEY, "value")
    assert node.get_ttl(KEY) == -1
    client.set(KEY, "value", ttl=-1)
    assert node.get(KEY) is None


def test_deleted_value_is_never_served(env, node):
    reader, writer = (
        sidecar.connect() for sidecar in start_serve_stale_sidecars(env, [node], count=2)
    )
    store_stale(node, KEY)
    assert [reader.get(KEY), reader.get(KEY)] == [None, b"old"]
    writer.delete(KEY)
    assert reader.get(KEY) is None
    assert reader.add(KEY, "new") == b"STORED"


def test_stale_item_cannot_be_touched_or_modified(env, node):
    client = start_serve_stale_sidecars(env, [node])[0].connect()
    for command, reply in {
        f"touch {KEY} 60": b"NOT_FOUND",
        f"gat 60 {KEY}": b"END",
        f"incr {KEY} 1": b"NOT_FOUND",
        f"append {KEY} 0 0 1\r\nx": b"NOT_STORED",
        f"replace {KEY} 0 0 1\r\nx": b"NOT_STORED",
    }.items():
        store_stale(node, KEY, "1")
        assert client.execute(command) == reply


def test_metadata_only_read_does_not_take_refill_lease(env, node):
    client = start_serve_stale_sidecars(env, [node])[0].connect()
    store_stale(node, KEY)
    assert client.get_ttl(KEY) == 0
    assert client.get(KEY) is None


@pytest.mark.parametrize("flags", [[], ["-C"]])
def test_one_add_replaces_stale_item(env, flags):
    node = env.start_node(*flags)
    clients = [sidecar.connect() for sidecar in start_serve_stale_sidecars(env, [node], count=3)]
    store_stale(node, KEY)
    # Without CAS values, concurrent adds cannot be distinguished.
    replies = (map if flags else run_in_parallel)(lambda client: client.add(KEY, "new"), clients)
    assert sorted(replies) == [b"NOT_STORED", b"NOT_STORED", b"STORED"]


def test_refill_lease_is_reassigned_if_holder_never_refills(env, node):
    first, second = start_serve_stale_sidecars(env, [node], count=2)
    store_stale(node, KEY)
    assert first.connect().get(KEY) is None
    first.kill()
    client = second.connect()
    assert client.get(KEY) == b"old"
    wait_until(lambda: client.get(KEY) is None)


def test_gutter_values_are_not_treated_as_stale(env, node):
    pools = {
        "main": {"nodes": [node.address], "gutter": "spare"},
        "spare": {"nodes": [env.start_node().address], "timeout": "2s"},
    }
    route = {"prefix": "", "pool": "main", "stampede": {"serve_stale": f"{STALE_PERIOD}s"}}
    client = env.start_sidecar({"pools": pools, "routes": [route]}).connect()
    node.kill()
    wait_until_down(client, KEY)
    assert client.set(KEY, "value", ttl=600) == b"STORED"
    assert [client.get(KEY) for _ in range(3)] == [b"value"] * 3


def read_until_miss(apps, key):
    """Returns the one app that missed."""
    (refiller,) = wait_until(lambda: [app for app in apps if app.get(key) is None])
    return refiller


@pytest.mark.parametrize("options", [{}, {"workers": 2, "copies": 2, "near_cache": "on"}])
def test_one_caller_refreshes_hot_key_before_expiry(env, options):
    nodes = env.start_nodes(2)
    sidecars = start_sidecars(env, nodes, {"refresh_early": True}, count=2, **options)

    def refresh_key(case):
        protocol, command = case
        key = f"page:{protocol.__name__}-{command}"
        apps = [protocol(sidecar.connect()) for sidecar in sidecars for _ in range(2)]
        apps[0].store("set", key, "old", 3)
        refiller = read_until_miss(apps, key)
        assert {app.get(key) for app in apps} == {b"old"}
        assert refiller.store(command, key, "new", 60)
        assert not refiller.store("add", key, "late", 60)
        wait_until(lambda: {app.get(key) for app in apps} == {b"new"})

    run_in_parallel(
        refresh_key, [(protocol, command) for protocol in PROTOCOLS for command in ("set", "add")]
    )


def test_refresh_lead_follows_slowest_load(env, node):
    client = start_sidecars(env, [node], {"refresh_early": True})[0].connect()
    assert client.get(KEY) is None
    time.sleep(1.3)
    client.set(KEY, "old", ttl=60)
    for index in range(50):
        client.get(f"fast:{index}")
        client.set(f"fast:{index}", "value")
    assert client.get(KEY) == b"old"
    node.connect().execute(f"touch {KEY} 3")
    assert None in [client.get(KEY), client.get(KEY)]


def test_key_read_once_is_not_refreshed(env, node):
    client = start_sidecars(env, [node], {"refresh_early": True})[0].connect()
    node.connect().set(KEY, "value", ttl=2)
    wait_until(lambda: node.get_ttl(KEY) == 1)
    assert client.get(KEY) == b"value"
