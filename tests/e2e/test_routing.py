"""Selection of a key's pool and node."""

import random

from support import find_nodes_with_key, make_config, make_pool
from support.cluster_helpers import find_keys_on_node, populate_keys


def test_longest_prefix_is_matched(env):
    nodes = dict(zip(["", "user:", "user:vip:"], env.start_nodes(3)))
    pools = {node.name: make_pool([node]) for node in nodes.values()}
    routes = [
        {"prefix": prefix, "pool": nodes[prefix].name} for prefix in ("user:", "", "user:vip:")
    ]
    client = env.start_sidecar({"pools": pools, "routes": routes}).connect()
    prefixes = {"user:vip:1": "user:vip:", "user:vip": "user:", "user:": "user:", "user": ""}
    client.set_many(dict.fromkeys(prefixes, "value"))
    for key, prefix in prefixes.items():
        assert find_nodes_with_key(nodes.values(), key) == [nodes[prefix]]
    assert list(client.get_many(list(prefixes))) == list(prefixes)


def test_keys_are_stored_unchanged_on_one_node(env):
    nodes = env.start_nodes(3)
    client = env.start_sidecar(make_config(nodes)).connect()
    assert client.set("clé", b"\0value\r\n", ttl=1000, flags=42) == b"STORED"
    (node,) = find_nodes_with_key(nodes, "clé")
    assert node.connect().gets("clé") == client.gets("clé")
    assert node.connect().gets("clé")[1:3] == (b"\0value\r\n", 42)
    assert 990 < node.get_ttl("clé") <= 1000
    assert sum(node.get_stats()["curr_items"] for node in nodes) == 1


def test_weights_determine_key_distribution(env):
    nodes = env.start_nodes(2)
    entries = [{"address": n.address, "name": n.name, "weight": w} for n, w in zip(nodes, (1, 3))]
    keys = populate_keys(env.start_sidecar(make_config(entries)).connect(), "key:", 4000)
    assert 880 < len(find_keys_on_node(nodes[0], keys)) < 1120


def test_keys_with_same_hash_tag_share_node(env):
    nodes = env.start_nodes(3)
    client = env.start_sidecar({"pools": {"main": make_pool(nodes, hash_tag="{}")}}).connect()
    used_nodes = set()
    for user in range(12):
        keys = populate_keys(client, f"{user}:{{user{user}}}:", 10)
        (node,) = [node for node in nodes if find_keys_on_node(node, keys)]
        used_nodes.add(node)
    assert len(used_nodes) > 1


def test_placement_depends_on_names_not_order_or_addresses(env):
    nodes = env.start_nodes(4)
    keys = populate_keys(env.start_sidecar(make_config(nodes)).connect(), "key:", 300)
    other_sidecar = env.start_sidecar(make_config(env.start_fault_proxies(nodes[::-1])))
    assert len(other_sidecar.connect().get_many(keys)) == 300


def test_multiget_returns_items_in_request_order(env):
    client = env.start_sidecar(make_config(env.start_nodes(5))).connect()
    values = {b"key:%d" % i: b"value:%d" % i for i in range(0, 3000, 2)}
    client.set_many(values)
    keys = [b"key:%d" % i for i in random.Random(1).choices(range(3000), k=10_000)]
    found = [(item.key, item.value) for item in client.get_items(keys)]
    assert found == [(key, values[key]) for key in keys if key in values]


def test_replies_keep_their_order_when_one_node_is_slow(env):
    slow, fast = env.start_fault_proxy(env.start_node()), env.start_node()
    client = env.start_sidecar(make_config([slow, fast])).connect()
    keys = populate_keys(client, "key:", 40)
    slow.delay_replies(0.05)
    client.send("".join(f"get {key}\r\n" for key in keys))
    assert [client.read_items()[0].key.decode() for _ in keys] == keys
