"""Locates keys on nodes, and waits for changes in a node's health state."""

import time

from .client import to_bytes
from .concurrency import wait_until
from .environment import make_config

# The maximum time in seconds that a replica read may lag behind the primary, plus a margin.
MAX_REPLICA_LAG = 1.1


def make_replica_key(key, index):
    return to_bytes(key) + (b"~mcs~c%d" % index if index else b"")


def make_zone_config(local_node, nodes, **settings):
    """Returns a configuration with one zone per node, in which reads prefer `local_node`."""
    entries = [{"address": node.address, "name": node.name, "zone": node.name} for node in nodes]
    return make_config(entries, zone=local_node.name, **settings)


def find_nodes_with_key(nodes, key):
    """Queries each node directly, and returns those that store `key`."""
    return [node for node in nodes if node.get(key) is not None]


def find_replica_nodes(nodes, key, replica_count):
    """Waits until every replica of `key` is stored. Returns their nodes, the primary first."""
    return [
        wait_until(lambda: find_nodes_with_key(nodes, make_replica_key(key, i)))[0]
        for i in range(replica_count)
    ]


def get_replica_values(nodes, key, replica_count=3):
    """Returns the values that `nodes` store under any replica key of `key`."""
    replica_keys = [make_replica_key(key, index) for index in range(replica_count)]
    return [value for node in nodes for value in node.get_many(replica_keys).values()]


def populate_keys(client, prefix, count, value="old"):
    """Stores `count` keys and returns them."""
    keys = [f"{prefix}{index}" for index in range(count)]
    client.set_many(dict.fromkeys(keys, value))
    return keys


def find_keys_on_node(node, keys):
    return list(node.get_many(keys))


def get_hit_count(node):
    return node.get_stats()["get_hits"]


def wait_until_down(client, key):
    """Waits until the failing node of the unreplicated `key` is marked down, so reads miss."""
    wait_until(lambda: client.execute(f"get {key}") == b"END")


def wait_until_up(client, key, value=b"old"):
    """Waits until the node of the unreplicated `key` serves `value` again."""
    wait_until(lambda: value in client.get_many([key, key]).values())


def get_or_none(client, key):
    """Returns the value, or None for a miss or a server error."""
    line = client.execute(f"get {key}")
    if line == b"END" or line.startswith(b"SERVER_ERROR "):
        return None
    value = client.read_block(int(line.split()[3]))
    assert client.read_line() == b"END"
    return value


def measure_seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start
