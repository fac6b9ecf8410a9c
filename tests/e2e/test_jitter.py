"""Routes with `ttl_jitter`. TTLs are read back from the node."""

import time

import pytest
from support import make_config, make_replica_key
from support.cluster_helpers import find_replica_nodes

THIRTY_DAYS = 2592000
TTL_TOLERANCE = 5  # Seconds that may pass between a write and the read of its TTL.


class JitterFixture:
    def __init__(self, env, jitter):
        node = env.start_node()
        self.direct = node.connect()
        self.sidecar = env.start_sidecar(
            make_config([node], routes=[{"prefix": "j:", "ttl_jitter": jitter}])
        )
        self.client = self.sidecar.connect()

    def collect_ttls(self, write, prefix="j:"):
        """Calls `write(key)` for 100 new keys, and returns their TTLs on the node."""
        self.direct.execute("flush_all")
        ttls = []
        for key in (f"{prefix}{index}" for index in range(100)):
            write(key)
            ttls.append(self.direct.get_ttl(key))
        return ttls

    def collect_store_ttls(self, command, ttl, prefix="j:"):
        return self.collect_ttls(lambda key: self.client.store(command, key, "1", ttl), prefix)


def assert_spread(ttls, low, high):
    quarter = (high - low) / 4
    assert low - TTL_TOLERANCE <= min(ttls) < low + quarter and high - quarter < max(ttls) <= high


def assert_exact(ttls, ttl):
    assert ttl - TTL_TOLERANCE <= min(ttls) and max(ttls) <= ttl


def test_set_ttl_is_shortened_in_every_protocol(env):
    fixture = JitterFixture(env, "10%")
    binary = fixture.sidecar.connect()
    assert_spread(fixture.collect_store_ttls("set", 1000), 900, 1000)
    assert_spread(
        fixture.collect_ttls(lambda key: fixture.client.execute(f"ms {key} 1 T1000", "1")),
        900,
        1000,
    )
    assert_spread(
        fixture.collect_ttls(lambda key: binary.binary_set(key, "1", ttl=1000)), 900, 1000
    )


def test_ttl_is_shortened_by_at_most_five_minutes(env):
    assert_spread(
        JitterFixture(env, "10%").collect_store_ttls("set", THIRTY_DAYS),
        THIRTY_DAYS - 300,
        THIRTY_DAYS,
    )


def test_other_commands_and_ttls_are_unchanged(env):
    fixture = JitterFixture(env, "50%")
    client = fixture.client
    assert_exact(fixture.collect_store_ttls("set", 1000, prefix="other:"), 1000)
    assert_exact(fixture.collect_store_ttls("add", 1000), 1000)
    assert_exact(fixture.collect_store_ttls("set", 59), 59)
    assert_spread(fixture.collect_store_ttls("set", 60), 30, 60)
    assert set(fixture.collect_store_ttls("set", 0)) == {-1}
    assert set(fixture.collect_store_ttls("set", -1)) == {None}
    assert set(fixture.collect_store_ttls("set", THIRTY_DAYS + 1)) == {None}
    absolute = fixture.collect_store_ttls("set", int(time.time()) + 1000)
    assert 1000 - 2 * TTL_TOLERANCE <= min(absolute) and max(absolute) <= 1002
    assert_exact(fixture.collect_ttls(lambda key: client.execute(f"ma {key} N1000")), 1000)
    for update in (
        lambda key: client.execute(f"touch {key} 1000"),
        lambda key: client.get_items([key], "gat 1000"),
        lambda key: client.store("replace", key, "1", 1000),
        lambda key: client.store("cas", key, "1", 1000, cas=client.gets(key).cas),
    ):
        assert_exact(fixture.collect_ttls(lambda key: (client.set(key, "1"), update(key))), 1000)


def test_extended_ttl_never_exceeds_thirty_days(env):
    fixture = JitterFixture(env, {"by": "20%", "max": "10m", "direction": "extend"})
    assert_spread(fixture.collect_store_ttls("set", 1000), 1000, 1200)
    assert_spread(fixture.collect_store_ttls("set", 100_000), 100_000, 100_600)
    assert_exact(fixture.collect_store_ttls("set", THIRTY_DAYS), THIRTY_DAYS)
    assert set(fixture.collect_store_ttls("set", 0)) == {-1}


def test_jitter_never_produces_zero_ttl(env):
    assert -1 not in JitterFixture(env, "99%").collect_store_ttls("set", 60)


@pytest.mark.parametrize("command, other_command", [("add", "set"), ("set", "add")])
def test_jitter_applies_only_to_configured_commands(env, command, other_command):
    fixture = JitterFixture(env, {"by": "10%", "commands": [command]})
    assert_spread(fixture.collect_store_ttls(command, 1000), 900, 1000)
    assert_exact(fixture.collect_store_ttls(other_command, 1000), 1000)


def test_all_replicas_get_same_ttl(env):
    nodes = env.start_nodes(3)
    routes = [{"prefix": "", "copies": 3, "ttl_jitter": "10%"}]
    client = env.start_sidecar(make_config(nodes, routes=routes)).connect()
    primary_ttls = []
    for key in (f"key:{index}" for index in range(40)):
        client.set(key, "value", ttl=3000)
        ttls = [
            node.get_ttl(make_replica_key(key, i))
            for i, node in enumerate(find_replica_nodes(nodes, key, 3))
        ]
        assert max(ttls) - min(ttls) <= TTL_TOLERANCE
        primary_ttls.append(ttls[0])
    assert_spread(primary_ttls, 2700, 3000)
