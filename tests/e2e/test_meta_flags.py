"""A meta reply depends only on the client's own requests, not on the sidecar's internal reads."""

import pytest
from support import make_config, wait_until

STALE_PERIOD = 100
SERVE_STALE = {"stampede": {"serve_stale": f"{STALE_PERIOD}s"}}
# For a stale item. Only a read of the value takes the refill lease, and so gets a miss.
STALE_REPLIES = {"f": b"HD f0", "v": b"EN"}


@pytest.mark.parametrize("connection_count", [1, 2])
@pytest.mark.parametrize("flags", ["fv", "vf"])
def test_batched_reads_of_stale_item_match_separate_reads(env, flags, connection_count):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], routes=[{"prefix": "", **SERVE_STALE}]))
    batched_keys = [f"batched:{index}" for index in range(5)]
    node.connect().set_many(dict.fromkeys(["separate", *batched_keys], "old"), ttl=STALE_PERIOD)
    clients = [sidecar.connect() for _ in range(connection_count)] * (2 // connection_count)
    reads = list(zip(clients, flags))
    expected = [STALE_REPLIES[flag] for flag in flags]
    assert [client.execute(f"mg separate {flag}") for client, flag in reads] == expected

    for key in batched_keys:
        sidecar.pause()  # Both requests are then readable in the same event-loop iteration.
        for client, flag in reads:
            client.send(f"mg {key} {flag}\r\n")
        sidecar.resume()
        assert [client.read_line() for client in clients] == expected
        assert sidecar.connect().get(key) == b"old"


@pytest.mark.parametrize(
    "route",
    [{"copies": 3}, {"copies": 3, **SERVE_STALE}, SERVE_STALE],
    ids=["copies", "copies-serve-stale", "serve-stale"],
)
def test_hit_flag_reports_only_client_reads(env, route):
    nodes = env.start_nodes(3)
    client = env.start_sidecar(make_config(nodes, routes=[{"prefix": "", **route}])).connect()
    for key_count, ttl in enumerate([0, 1000] * 3, start=1):
        key = f"key:{key_count}"
        assert client.set(key, "value", ttl) == b"STORED"
        # Waits for the replicas through `stats`, because a direct get would set the flag.
        item_count = key_count * route.get("copies", 1)
        wait_until(lambda: sum(node.get_stats()["curr_items"] for node in nodes) == item_count)
        assert [client.execute(f"mg {key} h") for _ in range(2)] == [b"HD h0", b"HD h1"]
