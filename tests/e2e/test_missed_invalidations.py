"""A node that returns from a partition with its data intact must not serve stale values."""

import itertools
import time

import pytest
from support import make_config, wait_until
from support.cluster_helpers import (
    find_keys_on_node,
    get_or_none,
    get_replica_values,
    measure_seconds,
    populate_keys,
    wait_until_down,
    wait_until_up,
)

WRITES = [
    "set {} 0 0 3\r\nnew\r\n",
    "set {} 0 0 3 noreply\r\nnew\r\n",
    "delete {}\r\n",
    "delete {} noreply\r\n",
    "ms {} 3 q\r\nnew\r\n",
]
for_each_replica_count = pytest.mark.parametrize("copies", [1, 3])


class OutageFixture:
    """Two sidecars over three nodes that store old values, the first node behind a FaultProxy."""

    def __init__(self, env, copies=1, key_count=60, **settings):
        self.nodes = env.start_nodes(3)
        self.fault_proxy = env.start_fault_proxy(self.nodes[0])
        routes = [{"prefix": "key:", "copies": copies, "stampede": "off"}]
        settings = make_config([self.fault_proxy, *self.nodes[1:]], routes=routes, **settings)
        self.sidecars = [env.start_sidecar(settings) for _ in range(2)]
        self.clients = [sidecar.connect() for sidecar in self.sidecars]
        self.writer, self.observer = self.clients
        self.keys = populate_keys(self.writer, "key:", key_count)
        self.affected_keys = find_keys_on_node(self.nodes[0], self.keys)
        self.probe_key = find_keys_on_node(self.nodes[0], populate_keys(self.writer, "probe:", 30))[
            0
        ]
        assert self.observer.get(self.probe_key) == b"old"

    def start_outage(self):
        self.fault_proxy.refuse_connections()
        for client in self.clients:
            wait_until_down(client, self.probe_key)

    def start_writes(self):
        self.writer.send("".join(map(str.format, itertools.cycle(WRITES), self.keys)) + "mn\r\n")

    def finish_writes(self):
        while self.writer.read_line() != b"MN":
            pass

    def write_keys(self):
        self.start_writes()
        self.finish_writes()

    def assert_no_stale_values(self, client, keys):
        assert [key for key, value in client.get_many(keys).items() if value == b"old"] == []
        assert [key for key in keys[:15] if get_or_none(client, key) == b"old"] == []

    def end_outage_and_check_reads(self, keys_by_client=None):
        """Reads until the node is up. `keys_by_client` lists (client, keys) pairs to check."""
        self.fault_proxy.clear_fault()

        def has_recovered():
            is_up = all(get_or_none(client, self.probe_key) for client in self.clients)
            for client, keys in keys_by_client or [(client, self.keys) for client in self.clients]:
                self.assert_no_stale_values(client, keys)
            return is_up

        wait_until(has_recovered, interval=0.005)

    def assert_stale_values_deleted(self):
        assert [key for key in self.keys if b"old" in get_replica_values(self.nodes, key)] == []
        assert self.nodes[0].get(self.probe_key) == b"old"


@for_each_replica_count
def test_writes_during_outage_are_invalidated(env, copies):
    outage = OutageFixture(env, copies)
    outage.start_outage()
    outage.write_keys()
    outage.end_outage_and_check_reads()
    outage.assert_stale_values_deleted()


@pytest.mark.workers
def test_writes_during_outage_are_invalidated_with_several_workers(env):
    outage = OutageFixture(env, copies=3, workers=3)
    outage.clients += [outage.sidecars[0].connect() for _ in range(3)]
    outage.start_outage()
    outage.write_keys()
    outage.end_outage_and_check_reads()
    outage.assert_stale_values_deleted()


def test_first_sidecar_to_reconnect_waits_for_invalidations_of_others(env):
    outage = OutageFixture(env)
    outage.start_outage()
    outage.write_keys()
    outage.sidecars[0].pause()
    outage.fault_proxy.clear_fault()
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline:
        outage.assert_no_stale_values(outage.observer, outage.affected_keys)
    outage.sidecars[0].resume()
    outage.end_outage_and_check_reads()


@for_each_replica_count
def test_writes_in_flight_at_outage_start_are_invalidated(env, copies):
    outage = OutageFixture(env, copies)
    outage.fault_proxy.stall_traffic()
    outage.start_writes()
    wait_until(lambda: outage.fault_proxy.stalled_bytes)
    outage.fault_proxy.refuse_connections()
    outage.finish_writes()
    outage.start_outage()
    outage.end_outage_and_check_reads()
    outage.assert_stale_values_deleted()


def test_writes_lost_in_brief_disconnect_are_invalidated(env):
    outage = OutageFixture(env)
    outage.fault_proxy.stall_traffic()
    outage.start_writes()
    wait_until(lambda: outage.fault_proxy.stalled_bytes)
    outage.fault_proxy.close_connections()
    outage.fault_proxy.clear_fault()
    outage.finish_writes()
    outage.end_outage_and_check_reads([(outage.writer, outage.keys)])
    outage.assert_stale_values_deleted()


@for_each_replica_count
def test_flapping_node_serves_no_stale_value(env, copies):
    outage = OutageFixture(env, copies)
    # The uptimes end before a probe, during the replay, during quarantine, and after it.
    for version, seconds in enumerate((0.05, 0.3, 0.6, 1.7, 0.3)):
        outage.start_outage()
        for key in outage.keys:
            outage.writer.set(key, version)
        outage.fault_proxy.clear_fault()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for client in outage.clients:
                assert set(client.get_many(outage.keys).values()) <= {b"%d" % version}
            for key in outage.keys:  # These values become stale in the next outage.
                outage.writer.set(key, version)
    outage.end_outage_and_check_reads()
    outage.assert_stale_values_deleted()


@for_each_replica_count
def test_invalidation_overflow_serves_no_stale_value(env, copies):
    outage = OutageFixture(env, copies, key_count=3000, journal_size="4KiB")
    outage.start_outage()
    half = len(outage.keys) // 2
    stored = [key for key in outage.keys[:half] if outage.writer.set(key, "new") == b"STORED"]
    outage.writer.send("".join(f"delete {key} noreply\r\n" for key in outage.keys[half:]))
    assert outage.writer.execute("mn") == b"MN"
    assert set(outage.affected_keys) & set(outage.keys[half // 2 : half]) - set(stored)

    # Only the writer knows of its failed writes. The observer must see the acknowledged ones.
    def has_recovered():
        replies = {client.execute(f"touch {outage.probe_key} 0") for client in outage.clients}
        outage.assert_no_stale_values(outage.writer, outage.affected_keys)
        outage.assert_no_stale_values(outage.observer, stored)
        return replies <= {b"TOUCHED", b"NOT_FOUND"}

    outage.fault_proxy.clear_fault()
    wait_until(has_recovered)
    for client in outage.clients:
        outage.assert_no_stale_values(client, outage.affected_keys)
        key = outage.affected_keys.pop()
        assert client.add(key, "new") == b"STORED"
        assert client.get(key) == b"new"
    assert outage.nodes[0].get_stats()["cmd_flush"] == 0


def test_pending_invalidations_are_delivered_at_shutdown(env):
    outage = OutageFixture(env)
    outage.start_outage()
    outage.write_keys()
    outage.sidecars[0].pause()  # So that only the shutdown can deliver it.
    outage.fault_proxy.clear_fault()
    outage.sidecars[0].stop()
    outage.assert_stale_values_deleted()


def test_shutdown_with_dead_node_is_bounded(env):
    outage = OutageFixture(env)
    outage.start_outage()
    outage.write_keys()
    assert measure_seconds(outage.sidecars[0].stop) < 10


def test_failed_add_does_not_delete_existing_lock(env):
    outage = OutageFixture(env)
    lock = outage.affected_keys[0]
    outage.start_outage()
    assert outage.writer.add(lock, "mine").startswith(b"SERVER_ERROR ")
    outage.writer.send(f"add {lock} 0 0 4 noreply\r\nmine\r\n")
    outage.fault_proxy.clear_fault()
    wait_until_up(outage.writer, outage.probe_key)
    assert outage.writer.get(lock) == b"old"
