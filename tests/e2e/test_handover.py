"""Key migration (`handover`) when a pool's membership changes."""

import os
import time

import pytest
from support import find_nodes_with_key, make_pool, run_in_parallel, wait_until
from support.cluster_helpers import (
    find_keys_on_node,
    make_replica_key,
    populate_keys,
    wait_until_down,
)
from support.migration import FAST_HANDOVER, MigrationFixture
from support.security import make_auth_config, start_node_with_auth
from support.values import list_stored_keys, write_key_file


def start_and_add_node(env, count=200, handover=FAST_HANDOVER, **settings):
    """Stores keys on three nodes and adds a fourth. Returns (client, keys, nodes, fixture)."""
    nodes = env.start_nodes(4)
    cluster = MigrationFixture(env, nodes[:3], handover, **settings)
    client = cluster.sidecars[0].connect()
    keys = populate_keys(client, "key:", count)
    cluster.change_members(nodes)
    return client, keys, nodes, cluster


def test_no_record_is_stored_without_membership_change(env):
    nodes = env.start_nodes(2)
    cluster = MigrationFixture(env, nodes, FAST_HANDOVER)
    cluster.reload_members(nodes[::-1])
    cluster.sidecars[0].connect().set("a", "1")
    assert sum(node.get_stats()["total_items"] for node in nodes) == 1
    assert cluster.get_switch_time() == 0


def test_migration_preserves_flags_and_remaining_ttl(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER)
    client = cluster.sidecars[0].connect()
    far_future = int(time.time()) + 100 * 86400
    for key, ttl in (("soon", 500), ("never", 0), ("far", far_future)):
        client.set(key, key, ttl=ttl, flags=7)
    remaining_ttls = {key: old_node.get_ttl(key) for key in ("soon", "never", "far")}
    cluster.change_members([new_node])
    for key, ttl in remaining_ttls.items():
        assert client.gets(key)[1:3] == (key.encode(), 7)
        assert find_nodes_with_key([old_node, new_node], key) == [new_node]
        assert ttl - 30 <= new_node.get_ttl(key) <= ttl + 2
    assert new_node.get_ttl("never") == -1
    assert cluster.admins[0].scrape_metrics()("carried_over_total") == 3


@pytest.mark.parametrize("method", [None, "sasl"])
def test_every_command_finds_item_on_previous_owner(env, method):
    old_node, new_node = [
        start_node_with_auth(env, method) if method else env.start_node() for _ in range(2)
    ]
    cluster = MigrationFixture(
        env,
        [old_node],
        FAST_HANDOVER,
        pool=method and {"auth": make_auth_config(env, method=method)},
    )
    client = cluster.sidecars[0].connect()
    client.set_many(dict.fromkeys("get add incr append replace touch set delete cas".split(), "1"))
    cluster.change_members([new_node])
    assert client.add("add", "2") == b"NOT_STORED"
    assert client.add("absent", "2") == b"STORED"
    assert [client.execute("incr incr 5") for _ in range(2)] == [b"6", b"11"]
    assert client.store("append", "append", "2") == b"STORED"
    assert client.store("replace", "replace", "2") == b"STORED"
    assert client.execute("touch touch 100") == b"TOUCHED"
    assert client.set("set", "2") == b"STORED"
    assert [client.delete("delete") for _ in range(2)] == [b"DELETED", b"NOT_FOUND"]
    cas_value = client.gets("cas").cas
    assert [client.cas("cas", "2", cas_value) for _ in range(2)] == [b"STORED", b"EXISTS"]
    expected = dict(get=b"1", add=b"1", incr=b"11", append=b"12", touch=b"1")
    expected |= dict.fromkeys(["absent", "replace", "set", "cas"], b"2")
    assert client.get_many([*expected, "delete"]) == expected
    assert client.delete("set") == b"DELETED" and client.get("set") is None


def test_cas_value_from_previous_owner_is_invalid_on_new_owner(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER)
    client = cluster.sidecars[0].connect()
    populate_keys(client, "filler:", 50)
    client.set("a", "old")
    cas_value = client.gets("a").cas
    cluster.change_members([new_node])
    direct = new_node.connect()
    wait_until(lambda: client.set("a", "new") and direct.gets("a").cas == cas_value, interval=0)
    assert client.cas("a", "lost update", cas_value) == b"EXISTS"


def test_membership_rollback_keeps_values_and_deletes(env):
    client, keys, nodes, cluster = start_and_add_node(env, 300)
    client.set_many(dict.fromkeys(keys[:100], "new"))
    assert {client.delete(key) for key in keys[100:200]} == {b"DELETED"}
    assert find_keys_on_node(nodes[3], keys)
    expected = dict.fromkeys(keys[:100], b"new") | dict.fromkeys(keys[200:], b"old")
    for members in (nodes[:3], nodes, nodes[1:]):
        cluster.change_members(members)
        assert client.get_many(keys) == expected
    assert find_keys_on_node(nodes[0], keys) == []


def test_preexisting_items_on_joining_node_are_not_served(env):
    old_node, new_node = env.start_nodes(2)
    new_node.connect().set_many(dict.fromkeys(["kept", "gone", "lock", "count"], "1"))
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER)
    client = cluster.sidecars[0].connect()
    client.set("kept", "current")
    cluster.change_members([new_node])
    assert client.get_many(["kept", "gone"]) == {"kept": b"current"}
    assert (client.add("lock", "2"), client.execute("incr count 1")) == (b"STORED", b"NOT_FOUND")
    new_node.restart()
    wait_until(lambda: client.set("kept", "again") == b"STORED" and client.get_many(["kept"] * 2))


def test_removed_node_is_disconnected_after_window(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], {**FAST_HANDOVER, "window": "500ms"})
    client, direct_client = cluster.sidecars[0].connect(), old_node.connect()
    client.set("a", "1")
    cluster.reload_members([new_node])
    wait_until(lambda: "the handover is over" in cluster.sidecars[0].read_log())
    assert client.get("a") is None and cluster.get_switch_time() == 0
    wait_until(lambda: direct_client.get_stats()["curr_connections"] == 1)


def test_flush_all_reaches_removed_node_during_migration(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER)
    client = cluster.sidecars[0].connect()
    client.set("a", "1")
    cluster.change_members([new_node])
    assert client.execute("flush_all") == b"OK"
    assert client.get("a") is None


def test_dead_node_is_replaced_before_switch_time(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], {"lead": "10m"})
    client = cluster.sidecars[0].connect()
    old_node.kill()
    wait_until_down(client, "a")
    cluster.announce_members([new_node])
    assert [client.add("a", "1"), client.add("a", "2")] == [b"STORED", b"NOT_STORED"]
    assert client.get("a") == new_node.get("a") == b"1"


@pytest.mark.parametrize("other_key_count", [0, 2000])
def test_pending_delete_is_forwarded_to_next_owner(env, other_key_count):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(
        env, [old_node], {"lead": "10m"}, sidecar_count=2, journal_size="64KiB"
    )
    first_client, second_client = (sidecar.connect() for sidecar in cluster.sidecars)
    old_node.kill()
    wait_until_down(first_client, "a")
    wait_until_down(second_client, "a")
    cluster.reload_members([new_node])
    wait_until(lambda: first_client.set("a", "old") == b"STORED")
    for key in [*(f"other{i}" for i in range(other_key_count)), "a"]:
        assert second_client.delete(key).startswith(b"SERVER_ERROR")
    assert first_client.get("a") == b"old"
    cluster.reload_members([new_node], 1)
    wait_until(lambda: first_client.get("a") is None)


def test_previous_owner_that_missed_delete_does_not_serve_stale_value(env):
    node, new_node = env.start_nodes(2)
    old_node = env.start_fault_proxy(node)
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER)
    client = cluster.sidecars[0].connect()
    client.set_many({"deleted": "old", "untouched": "old"})
    cluster.change_members([new_node])
    old_node.reset_connections()
    wait_until_down(client, "absent")
    assert client.delete("deleted") == b"NOT_FOUND"
    old_node.clear_fault()
    wait_until(lambda: client.get_many(["untouched", "deleted"]))
    assert client.get("deleted") is None and node.get("deleted") is None


def test_abandoned_migration_lock_does_not_block_set(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER, pool={"timeout": "1s"})
    first, second = cluster.sidecars[0].connect(), cluster.sidecars[0].connect()
    first.set_many({"a": "1", "b": "1"})
    cluster.change_members([new_node])
    new_node.connect().set_many({"a~mcs~hl": "", "b~mcs~hl": ""})
    steps = [lambda: first.execute("incr a 1"), lambda: second.set("b", "2")]
    incr_reply, stored = run_in_parallel(lambda step: step(), steps)
    assert incr_reply.startswith(b"SERVER_ERROR") and stored == b"STORED"
    assert (old_node.get("a"), old_node.get("b"), new_node.get("b")) == (b"1", None, b"2")


def test_write_replaces_replicas_on_previous_owners(env):
    client, keys, nodes, _ = start_and_add_node(env, 60, routes=[{"prefix": "", "copies": 2}])
    assert list(client.get_many(keys)) == keys
    client.set_many(dict.fromkeys(keys, "new"))
    stored = [make_replica_key(key, replica_index) for key in keys for replica_index in range(2)]
    values = [value for node in nodes for value in node.get_many(stored).values()]
    assert values == [b"new"] * len(stored)


def test_migration_covers_namespaces_chunks_and_near_cache(env):
    old_node, new_node = env.start_nodes(2)
    routes = [
        {"prefix": "user:", "namespace": {"segments": [1, 3]}},
        {"prefix": "big:", "split": True, "encrypt": {"key_files": [write_key_file(env)]}},
        {"prefix": "near:", "near_cache": {"max_age": "10s"}},
    ]
    cluster = MigrationFixture(env, [old_node], FAST_HANDOVER, routes=routes)
    client = cluster.sidecars[0].connect()
    values = {"user:a:1": b"1", "user:a:2": b"2", "big:a": os.urandom(3 << 20), "near:a": b"3"}
    for key, value in values.items():
        assert client.set(key, value) == b"STORED"
    cluster.change_members([new_node])
    assert client.delete("user:*:2") == b"DELETED"
    del values["user:a:2"]
    assert client.get_many([*values, "user:a:2"]) == values
    assert client.set("near:a", "4") == b"STORED" and client.get("near:a") == b"4"
    assert not [key for key in list_stored_keys(old_node) if "~mcs~p" in key or "~mcs~n" in key]


def test_missing_key_is_loaded_once_during_migration(env):
    old_node, new_node = env.start_nodes(2)
    cluster = MigrationFixture(
        env, [old_node], FAST_HANDOVER, routes=[{"prefix": "", "stampede": {"max_wait": "10s"}}]
    )
    cluster.change_members([new_node])

    def read_cache_aside(client):
        if client.get("hot") is not None:
            return 0
        time.sleep(0.1)
        client.set("hot", "1")
        return 1

    assert (
        sum(run_in_parallel(read_cache_aside, [cluster.sidecars[0].connect() for _ in range(8)]))
        == 1
    )


def test_gutter_serves_keys_of_failed_new_owner(env):
    old_node, new_node, gutter_node = env.start_nodes(3)

    def make_settings(node):
        pools = {
            "main": make_pool([node], handover=FAST_HANDOVER, gutter="spare"),
            "spare": make_pool([gutter_node]),
        }
        return {"pools": pools, "routes": [{"prefix": "", "pool": "main"}]}

    sidecar = env.start_sidecar(make_settings(old_node))
    client = sidecar.connect()
    client.set("a", "old")
    sidecar.reload(make_settings(new_node))
    wait_until(lambda: "switched to" in sidecar.read_log())
    new_node.kill()
    wait_until_down(client, "absent")
    assert client.set("a", "new") == b"STORED"
    assert (client.get("a"), old_node.get("a")) == (b"new", None)
