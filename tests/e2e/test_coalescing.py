"""Read coalescing, and single-flight waits within one sidecar."""

import time

import pytest
from support import make_config, run_in_background, run_in_parallel, wait_until
from support.cluster_helpers import get_hit_count, measure_seconds


def make_single_flight_routes(max_wait):
    return [{"prefix": "", "stampede": {"max_wait": max_wait}}]


@pytest.mark.parametrize(
    "command, workers", [("set", 1), ("add", 1), pytest.param("set", 3, marks=pytest.mark.workers)]
)
def test_200_clients_missing_one_key_load_it_once(env, command, workers):
    # A loaded machine can take longer than the default max_wait just to run 200 threads.
    sidecar = env.start_sidecar(
        make_config(env.start_nodes(3), workers=workers, routes=make_single_flight_routes("5s"))
    )
    loads = []

    def read_cache_aside(client):
        value = client.get("page")
        if value is None:
            loads.append(client)
            time.sleep(0.05)
            value = b"loaded"
            client.store(command, "page", value)
        return value

    assert set(run_in_parallel(read_cache_aside, [sidecar.connect() for _ in range(200)])) == {
        b"loaded"
    }
    assert len(loads) == 1


def test_single_flight_is_on_by_default_and_times_out_as_miss(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1)))
    lease_holder, waiter = sidecar.connect(), sidecar.connect()

    def assert_both_miss():
        assert lease_holder.get("page") is None
        assert waiter.get("page") is None

    assert 0.15 < measure_seconds(assert_both_miss) < 2


def test_multiget_and_lease_holder_never_wait(env):
    sidecar = env.start_sidecar(
        make_config(env.start_nodes(1), routes=make_single_flight_routes("10s"))
    )
    lease_holder, other = sidecar.connect(timeout=5), sidecar.connect(timeout=5)
    assert lease_holder.get("page") is None
    assert lease_holder.get("page") is None
    assert other.get_many(["page", "another"]) == {}


def test_concurrent_reads_are_coalesced(env):
    node = env.start_node()
    fault_proxy = env.start_fault_proxy(node)
    sidecar = env.start_sidecar(make_config([fault_proxy]))
    clients = [sidecar.connect() for _ in range(100)]
    clients[0].set("page", "value")
    fault_proxy.delay_replies(0.2)
    for client in clients:
        client.send("get page\r\n")
    assert {client.read_items()[0].value for client in clients} == {b"value"}
    assert get_hit_count(node) <= 10


def test_read_is_not_coalesced_with_fetch_already_sent(env):
    node = env.start_node()
    fault_proxy = env.start_fault_proxy(node)
    sidecar = env.start_sidecar(make_config([fault_proxy], timeout="10s"))
    first_reader, second_reader = sidecar.connect(), sidecar.connect()
    first_reader.set("page", "old")
    fault_proxy.stall_replies()
    first_reader.send("get page\r\n")
    wait_until(lambda: get_hit_count(node) == 1)
    assert node.connect().set("page", "new") == b"STORED"
    second_reader.send("get page\r\n")
    time.sleep(0.1)  # Gives the sidecar time to coalesce it, which would be wrong.
    fault_proxy.clear_fault()
    assert (first_reader.read_items()[0].value, second_reader.read_items()[0].value) == (
        b"old",
        b"new",
    )


def test_coalesced_fetch_survives_disconnect_of_first_client(env):
    fault_proxy = env.start_fault_proxy(env.start_node())
    sidecar = env.start_sidecar(make_config([fault_proxy]))
    clients = [sidecar.connect() for _ in range(10)]
    clients[0].set("page", "value")
    fault_proxy.delay_replies(0.1)
    for client in clients:
        client.send("get page\r\n")
    for client in clients[:5]:
        client.close()
    assert {client.read_items()[0].value for client in clients[5:]} == {b"value"}


def test_reads_are_fresh_across_sidecars_under_load(env):
    nodes = env.start_nodes(2)
    writer_sidecar, reader_sidecar = env.start_sidecar(make_config(nodes)), env.start_sidecar(
        make_config(nodes)
    )
    writer, reader, background_reader = (
        writer_sidecar.connect(),
        reader_sidecar.connect(),
        reader_sidecar.connect(),
    )
    writer.set("page", "first")
    with run_in_background(lambda: background_reader.get_many(["page"] * 10)):
        for iteration in range(300):
            assert writer.set("page", iteration) == b"STORED"
            assert reader.get("page") == b"%d" % iteration
