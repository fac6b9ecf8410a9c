"""Several sidecars agree on a membership change, under load."""

import itertools
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from support import run_in_background, wait_until
from support.admin import start_sidecar_with_admin
from support.cluster_helpers import find_keys_on_node, populate_keys
from support.discovery import DnsServer
from support.migration import SLOW_HANDOVER, MigrationFixture, sleep_until

DISTANT_HANDOVER = {"lead": "10m"}


def run_background_load(steps):
    stack = ExitStack()
    for run_step in steps:
        stack.enter_context(run_in_background(run_step))
    return stack


@pytest.mark.parametrize("handover", [SLOW_HANDOVER, False], ids=["on", "off"])
def test_hits_are_kept_from_three_nodes_to_four(env, handover):
    nodes = env.start_nodes(4)
    cluster = MigrationFixture(env, nodes[:3], handover, sidecar_count=2)
    clients = [sidecar.connect() for sidecar in cluster.sidecars]
    batches = [populate_keys(clients[0], f"key:{batch}:", 100) for batch in range(100)]
    busy_keys = populate_keys(clients[0], "busy:", 400)
    misses = set()

    def make_load_step(client):
        def run_step():
            keys = random.sample(busy_keys, 20)
            misses.update(set(keys) - set(client.get_many(keys)))
            client.set_many({keys[0]: "new"})

        return run_step

    with run_background_load(make_load_step(sidecar.connect()) for sidecar in cluster.sidecars):
        if handover:
            cluster.change_members(nodes)
        else:
            cluster.reload_members(nodes, 0)
            cluster.reload_members(nodes, 1)
        hits = sum(len(c.get_many(keys)) for c, keys in zip(itertools.cycle(clients), batches))
    print(f"{hits} of 10000 keys hit; {len(misses)} of 400 busy keys ever missed")
    if handover:
        assert (hits, misses) == (10000, set())
        assert 2300 < sum(len(find_keys_on_node(nodes[3], keys)) for keys in batches) < 2700
    else:
        assert 7300 < hits < 7700


def test_counters_locks_and_reads_are_consistent_during_migration(env):
    nodes = env.start_nodes(4)
    cluster = MigrationFixture(env, nodes[:2], SLOW_HANDOVER, sidecar_count=2, workers=2)
    client = cluster.sidecars[0].connect()
    counters, cas_keys = populate_keys(client, "count:", 12, "0"), populate_keys(
        client, "cas:", 12, "0"
    )
    counts, cas_successes, locks = [], [], []

    def make_load_step(client):
        iterations = itertools.count()

        def run_step():
            iteration = next(iterations)
            key = counters[iteration % 12]
            newest = max((count for name, count in counts[-50:] if name == key), default=0)
            assert int(client.get(key)) >= newest
            counts.append((key, int(client.execute(f"incr {key} 1"))))
            item = client.gets(cas_keys[iteration % 12])
            if client.cas(item.key, b"%d" % (int(item.value) + 1), item.cas) == b"STORED":
                cas_successes.append(item.key.decode())
            lock = f"lock:{random.randrange(len(locks) + 1)}"
            if client.add(lock, "mine") == b"STORED":
                locks.append(lock)

        return run_step

    with run_background_load(
        make_load_step(sidecar.connect()) for sidecar in cluster.sidecars * 2
    ) as stack:
        cluster.reload_members(nodes[1:], 0)
        switch_time = wait_until(cluster.get_switch_time)
        stack.enter_context(run_in_background(make_load_step(cluster.start_sidecar(nodes[1:]))))
        cluster.reload_members(nodes[1:], 1)
        sleep_until(switch_time)
        target_count = len(counts) + 500
        wait_until(lambda: len(counts) > target_count, timeout=60)
    assert len(set(counts)) == len(counts) and len(set(locks)) == len(locks)
    totals = Counter(key for key, _ in counts) + Counter(cas_successes)
    assert {key: int(value) for key, value in client.get_many(list(totals)).items()} == totals
    assert (
        find_keys_on_node(nodes[0], list(totals)) == [] != find_keys_on_node(nodes[3], list(totals))
    )


def test_sidecars_adopt_first_switch_time_and_use_previous_owner_until_then(env):
    nodes = env.start_nodes(3)
    cluster = MigrationFixture(env, nodes[:2], DISTANT_HANDOVER, sidecar_count=2)
    keys = populate_keys(cluster.sidecars[0].connect(), "key:", 100)
    cluster.reload_members(nodes[1:], 0)
    switch_time = wait_until(cluster.get_switch_time)
    assert 500 < switch_time - time.time() <= 600
    wait_until(lambda: all(node.get("main~mcs~h1") for node in nodes))
    cluster.reload_members(nodes[1:], 1)
    for client in (
        cluster.start_sidecar(nodes[1:]),
        cluster.start_sidecar(nodes[:2]),
        cluster.sidecars[1].connect(),
    ):
        assert list(client.get_many(keys)) == keys
        populate_keys(client, "key:", 100)
    assert find_keys_on_node(nodes[2], keys) == []
    wait_until(lambda: [cluster.get_switch_time(index) for index in range(4)] == [switch_time] * 4)
    assert cluster.sidecars[0].read_log().count("switching to 2 nodes") == 1


def test_sidecars_with_different_member_lists_converge(env):
    nodes = env.start_nodes(4)
    cluster = MigrationFixture(env, nodes[:2], SLOW_HANDOVER, sidecar_count=2)
    first, second = (sidecar.connect() for sidecar in cluster.sidecars)
    keys = populate_keys(first, "key:", 200)
    cluster.reload_members(nodes[:3], 0)
    first_switch_time = wait_until(cluster.get_switch_time)
    cluster.reload_members(nodes, 1)
    wait_until(lambda: cluster.get_switch_time(0) == cluster.get_switch_time(1) > first_switch_time)
    cluster.reload_members(nodes, 0)
    sleep_until(cluster.get_switch_time())
    second.set_many(dict.fromkeys(keys[:100], "new"))
    assert list(first.get_many(keys).values()) == [b"new"] * 100 + [b"old"] * 100
    assert find_keys_on_node(nodes[2], keys) and find_keys_on_node(nodes[3], keys)


def test_lost_or_corrupt_membership_record_is_rewritten(env):
    nodes = env.start_nodes(2)
    cluster = MigrationFixture(env, nodes[:1], {"lead": "150ms", "window": "60s"})
    cluster.change_members(nodes)
    record = wait_until(lambda: nodes[1].get("main~mcs~h1"))
    nodes[0].connect().delete("main~mcs~h1")
    nodes[1].connect().set("main~mcs~h1", record[:-9])
    wait_until(lambda: [node.get("main~mcs~h1") for node in nodes] == [record] * 2)


def test_keep_record_migrates_keys_after_restart_with_new_members(env):
    nodes = env.start_nodes(3)
    cluster = MigrationFixture(env, nodes[:2], {"lead": "100ms", "keep_record": True})
    keys = populate_keys(cluster.sidecars[0].connect(), "key:", 100)
    cluster.sidecars[0].stop()
    client = cluster.start_sidecar(nodes[1:])
    sleep_until(cluster.get_switch_time(1))
    assert list(client.get_many(keys)) == keys
    assert find_keys_on_node(nodes[0], keys) == []


def test_discovery_triggers_migration_and_new_sidecar_keeps_absent_member(env):
    nodes = env.start_nodes(3)
    dns = DnsServer(env)
    dns.publish(nodes[:2])
    settings = dns.make_config(pool={"handover": {"lead": "300ms"}})
    sidecar = env.start_sidecar(settings)
    client = sidecar.connect()
    keys = populate_keys(client, "key:", 100)

    dns.publish(nodes[:1], [f"host-record={nodes[1].name}.memcached.shop.svc.test,127.0.0.1"])
    late_sidecar, admin = start_sidecar_with_admin(env, settings)
    assert list(late_sidecar.connect().get_many(keys)) == keys
    assert admin.scrape_metrics()("handover_switch_timestamp_seconds") == 0

    dns.publish(nodes)
    wait_until(
        lambda: "switched to 3" in sidecar.read_log() and "switched to 3" in late_sidecar.read_log()
    )
    assert list(client.get_many(keys)) == keys
    assert find_keys_on_node(nodes[2], keys)
