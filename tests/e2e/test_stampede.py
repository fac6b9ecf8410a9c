"""Single flight: one load across all sidecars by default, and no waits where they cannot help.

A long `max_wait` replaces timing assertions: a reader that waits incorrectly hits its socket
timeout, and a correct wait does not expire on a loaded machine.
"""

import random
import select
import string
import time
from contextlib import closing

import pylibmc
import pymemcache
import pytest
from support import Op, encode_packet, make_config, run_in_parallel, wait_until
from support.admin import start_sidecar_with_admin
from support.protocols import PROTOCOLS, BinaryClient, GetsClient, MetaClient, TextClient

KEY = "product:info:hot"


@pytest.fixture
def node(env):
    return env.start_node()


def start_sidecars(env, nodes, count=1, max_wait="1m", workers=1, **route):
    routes = [{"prefix": "", "stampede": {"max_wait": max_wait}, **route}]
    return [
        env.start_sidecar(make_config(nodes, workers=workers, routes=routes)) for _ in range(count)
    ]


def count_stampede_loads(apps, key=KEY, command="set"):
    def read_cache_aside(app):
        if (value := app.get(key)) is not None:
            assert value == b"new"
            return 0
        time.sleep(0.05)
        app.store(command, key, "new")
        return 1

    return sum(run_in_parallel(read_cache_aside, apps))


def make_hot(apps, ttl=0):
    apps[0].store("set", KEY, "old", ttl)
    assert {app.get(KEY) for app in apps} == {b"old"}


def miss_then_set(client, keys):
    for key in keys:
        assert client.get(key) is None
        client.set(key, "value")


def get_operation_count(node):
    stats = node.get_stats()
    return sum(stats[name] for name in ("cmd_get", "cmd_set", "delete_hits", "delete_misses"))


def start_blocked_read(node, client, request=f"get {KEY}\r\n"):
    """Sends a read and waits until its sidecar is polling for the key."""
    before = node.get_stats()["get_misses"]
    client.send(request)
    wait_until(lambda: node.get_stats()["get_misses"] > before + 3)
    assert not select.select([client.socket], [], [], 0)[0]


@pytest.mark.parametrize(
    "sidecar_count, client_count, options",
    [(4, 50, {}), (16, 1, {}), (2, 12, {"workers": 3}), (4, 6, {"copies": 3})],
)
def test_one_load_for_hot_key_in_long_tail_family(env, sidecar_count, client_count, options):
    sidecars = start_sidecars(env, env.start_nodes(3), sidecar_count, **options)
    for number, sidecar in enumerate(sidecars):
        miss_then_set(sidecar.connect(), (f"product:info:{number}-{i}" for i in range(60)))
    for protocol in (TextClient, GetsClient, MetaClient, BinaryClient):
        apps = [protocol(sidecar.connect()) for sidecar in sidecars for _ in range(client_count)]
        for command in ("set", "add"):
            make_hot(apps)
            apps[0].delete(KEY)
            assert count_stampede_loads(apps, command=command) == 1, (protocol, command)


def test_one_load_when_hot_key_expires(env, node):
    apps = [
        protocol(sidecar.connect())
        for sidecar in start_sidecars(env, [node], 3)
        for protocol in PROTOCOLS
    ]
    make_hot(apps, ttl=2)
    wait_until(lambda: node.get(KEY) is None)
    assert count_stampede_loads(apps) == 1


def test_one_load_for_new_key(env, node):
    assert (
        count_stampede_loads(
            [TextClient(sidecar.connect()) for sidecar in start_sidecars(env, [node], 4)]
        )
        == 1
    )


def test_lease_leaves_key_absent_and_direct_fill_ends_wait(env, node):
    lease_holder, waiter = (sidecar.connect() for sidecar in start_sidecars(env, [node], 2))
    assert lease_holder.get(KEY) is None
    start_blocked_read(node, waiter)
    direct = node.connect()
    assert direct.execute(f"mg {KEY} s") == b"EN"
    assert direct.add(KEY, "new", flags=3) == b"STORED"
    assert waiter.read_items()[0][1:3] == (b"new", 3)
    assert lease_holder.get(KEY) == b"new"


def test_lease_is_released_after_fill(env, node):
    miss_then_set(start_sidecars(env, [node])[0].connect(), [KEY])
    wait_until(lambda: node.get_stats()["delete_hits"] == 1)
    assert node.get_stats()["curr_items"] == 1


@pytest.mark.parametrize("failed_component", ["client", "sidecar", "node"])
def test_wait_ends_in_miss_after_any_failure(env, node, failed_component):
    first, second = start_sidecars(env, [node], 2, max_wait="1500ms")
    lease_holder, waiter = first.connect(), second.connect(timeout=8)
    assert lease_holder.get(KEY) is None
    start_blocked_read(node, waiter)
    {"client": lease_holder.close, "sidecar": first.kill, "node": node.kill}[failed_component]()
    assert waiter.read_items() == []
    if failed_component != "node":
        assert waiter.add(KEY, "new") == b"STORED"
        assert second.connect().get(KEY) == b"new"


def test_lease_holder_and_multigets_never_wait(env, node):
    (sidecar,) = start_sidecars(env, [node])
    lease_holder, other, binary = (sidecar.connect() for _ in range(3))
    assert [lease_holder.get(KEY) for _ in range(3)] == [None] * 3
    assert other.get_many([KEY, "other"]) == {}
    assert other.execute(f"mg {KEY} v q\r\nmg other v q\r\nmn") == b"MN"
    binary.send(
        encode_packet(Op.GETKQ, KEY) + encode_packet(Op.GETKQ, "other") + encode_packet(Op.NOOP)
    )
    assert binary.read_packet().opcode == Op.NOOP
    assert lease_holder.add(KEY, "new") == b"STORED"


def test_quiet_read_of_one_key_waits(env, node):
    (sidecar,) = start_sidecars(env, [node])
    lease_holder, waiter = sidecar.connect(), sidecar.connect()
    assert lease_holder.get(KEY) is None
    start_blocked_read(node, waiter, encode_packet(Op.GETKQ, KEY) + encode_packet(Op.NOOP))
    lease_holder.set(KEY, "new")
    assert waiter.read_packet().value == b"new"


def test_next_request_on_connection_cancels_wait(env, node):
    (sidecar,) = start_sidecars(env, [node])
    lease_holder, shared = sidecar.connect(), sidecar.connect()
    assert lease_holder.get(KEY) is None
    start_blocked_read(node, shared)
    assert shared.execute("set other 0 0 1", "x") == b"END"
    assert shared.read_line() == lease_holder.add(KEY, "new") == b"STORED"


def start_with_timeout_counter(env, node, max_wait):
    """Returns a sidecar, and a function that returns its count of wait timeouts."""
    routes = [{"prefix": "", "stampede": {"max_wait": max_wait}}]
    sidecar, admin = start_sidecar_with_admin(env, make_config([node], routes=routes))
    return sidecar, lambda: admin.scrape_metrics()("held_misses_total") or 0


def test_waits_are_disabled_for_unfilled_family_until_it_is_filled(env, node):
    sidecar, get_wait_timeout_count = start_with_timeout_counter(env, node, "500ms")
    apps = [TextClient(sidecar.connect()) for _ in range(20)]

    def causes_wait(key):
        before = get_wait_timeout_count()
        assert [app.get(key) for app in apps] == [None] * 20
        return get_wait_timeout_count() > before

    wait_results = [causes_wait(f"ban:{index}") for index in range(25)]
    assert wait_results[0] and not any(wait_results[3:])
    assert 1 in (count_stampede_loads(apps[:5], f"page:{index}") for index in range(2))
    assert count_stampede_loads(apps[:5], "ban:100") > 1
    assert 1 in (count_stampede_loads(apps[:5], f"ban:{index}") for index in range(101, 110))


def make_random_word(seed):
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=10))


@pytest.mark.parametrize("key_format", ["user:{n}", "{n}", "user:{word}:profile", "{word}:profile"])
def test_unique_misses_add_few_node_operations(env, node, key_format):
    client = start_sidecars(env, [node], max_wait="200ms")[0].connect()
    keys = [key_format.format(n=index, word=make_random_word(index)) for index in range(1000)]
    miss_then_set(client, keys[:300])
    before = get_operation_count(node)
    miss_then_set(client, keys[300:])
    assert get_operation_count(node) - before <= 1.2 * 1400


@pytest.mark.parametrize("rewrites", [False, True])
def test_waits_are_disabled_when_app_rereads_on_another_connection(env, node, rewrites):
    sidecar, get_wait_timeout_count = start_with_timeout_counter(env, node, "300ms")
    first, second = sidecar.connect(), sidecar.connect()

    def read_twice_then_fill(keys):
        for key in keys:
            assert first.get(key) is None and second.get(key) is None
            first.set(key, "value")

    keys = [f"wiki:{index}" for index in range(30)]
    read_twice_then_fill(keys[:15])
    assert get_wait_timeout_count() == 2
    if rewrites:
        time.sleep(0.6)
        first.set_many(dict.fromkeys(keys[:15], "edited"))
    read_twice_then_fill(keys[15:])
    assert get_wait_timeout_count() == 2


@pytest.mark.parametrize("library", ["pymemcache", "pylibmc-binary"])
def test_one_load_with_unmodified_libraries(env, node, library):
    def connect_library(sidecar):
        if library == "pymemcache":  # Its writes are noreply.
            return env.enter_context(closing(pymemcache.Client(("127.0.0.1", sidecar.port))))
        return pylibmc.Client([sidecar.address], binary=True)

    def read_cache_aside(cache):
        if cache.get(KEY) == b"new":
            return 0
        time.sleep(0.05)
        cache.set(KEY, b"new", 60)
        return 1

    caches = [
        connect_library(sidecar) for sidecar in start_sidecars(env, [node], 3) for _ in range(4)
    ]
    assert sum(run_in_parallel(read_cache_aside, caches)) == 1


def test_one_load_after_namespace_invalidation(env):
    sidecars = start_sidecars(env, env.start_nodes(2), 4, namespace={"segments": [1, 3]})
    apps = [TextClient(sidecar.connect()) for sidecar in sidecars]
    for number, app in enumerate(apps):
        miss_then_set(app.client, (f"product:info:{number}-{index}" for index in range(60)))
    make_hot(apps)
    apps[0].delete("product:*:hot")
    assert count_stampede_loads(apps) == 1
