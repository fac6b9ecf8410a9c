"""`stats`, as monitoring scripts and exporters read it."""

import re

import pytest
from support import Op, encode_packet, make_config, wait_until
from support.cluster_helpers import populate_keys

NUMERIC_FIELDS = """
    pid uptime time pointer_size threads curr_connections total_connections max_connections
    rejected_connections accepting_conns cmd_get cmd_set cmd_touch cmd_flush get_hits get_misses
    delete_hits delete_misses incr_hits incr_misses decr_hits decr_misses cas_hits cas_misses
    cas_badval touch_hits touch_misses bytes_read bytes_written
    bytes limit_maxbytes curr_items evictions
""".split()


def test_stats_has_fields_that_exporters_need(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(2), max_connections=500))
    stats = sidecar.get_stats()
    assert [name for name in NUMERIC_FIELDS if not isinstance(stats.get(name), int)] == []
    assert (stats["pid"], stats["max_connections"]) == (sidecar.process.pid, 500)
    assert all(
        re.fullmatch(r"\d+\.\d{6}", stats[name]) for name in ("rusage_user", "rusage_system")
    )
    settings = sidecar.get_stats("settings")
    assert settings["maxconns"] == 500
    assert not [name for name in [*stats, *settings] if ":" in name]


@pytest.mark.parametrize("workers", [1, pytest.param(3, marks=pytest.mark.workers)])
def test_client_counters_match_memcached(env, workers):
    reference, *nodes = env.start_nodes(4)
    sidecar = env.start_sidecar(
        make_config(nodes, workers=workers, routes=[{"prefix": "", "copies": 3}])
    )
    counter_names = [
        name for name in NUMERIC_FIELDS if re.search("cmd_|_hits|_misses|_badval", name)
    ]
    for server in (reference, sidecar):
        first, second, binary = server.connect(), server.connect(), server.connect()
        first.set("key", "1")
        second.get_many(["key", "key", "absent"])
        cas_value = first.gets("key").cas
        for key in ("key", "key", "absent"):
            second.cas(key, "2", cas_value)
        for command in ("incr {} 1", "decr {} 1", "touch {} 0", "delete {}"):
            first.execute(command.format("key"))
            second.execute(command.format("absent"))
        binary.binary_set("key", "1")
        binary.execute_binary(Op.GET, "key")
        first.execute("flush_all")
    expected, actual = reference.get_stats(), sidecar.get_stats()
    assert {name: actual[name] for name in counter_names} == {
        name: expected[name] for name in counter_names
    }
    wait_until(lambda: first.get_stats()["curr_connections"] == 3)

    assert first.execute("stats reset") == b"RESET"
    assert {second.get_stats()[name] for name in counter_names} == {0}


def test_storage_is_summed_over_reachable_nodes(env):
    nodes = env.start_nodes(3, "-m", "2")
    client = env.start_sidecar(make_config(nodes)).connect()
    populate_keys(client, "key:", 300, bytes(50_000))

    def assert_sums(reachable):
        stats = client.get_stats()
        for name in ("bytes", "limit_maxbytes", "curr_items", "evictions"):
            assert stats[name] == sum(node.get_stats()[name] for node in reachable) > 0, name

    assert_sums(nodes)
    nodes[0].kill()
    assert_sums(nodes[1:])


@pytest.mark.parametrize("nodes_up", [True, False])
def test_subcommands(env, nodes_up):
    nodes = env.start_nodes(2) if nodes_up else env.create_nodes(2)
    client = env.start_sidecar(make_config(nodes)).connect()
    client.send("stats \r\n")
    assert client.read_line().startswith(b"STAT pid ")
    while client.read_line() != b"END":
        pass
    for group in ("settings", "items", "slabs", "sizes", "conns"):
        client.get_stats(group)  # Fails unless the reply is STAT lines and END.
    assert client.execute("stats detail off") == b"OK"
    assert client.execute("stats cachedump 1 10") == b"END"
    assert client.execute("stats bogus") == b"ERROR"


def test_binary_stat_has_same_fields(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1)))
    client = sidecar.connect()
    for group in ("", "settings"):
        client.send(encode_packet(Op.STAT, group, opaque=9))
        names = []
        while (reply := client.read_packet()).key:
            assert (reply.opcode, reply.status, reply.opaque) == (Op.STAT, 0, 9)
            names.append(reply.key.decode())
        assert names == list(sidecar.get_stats(group))
