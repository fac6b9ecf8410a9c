"""The gutter pool: a fallback for the keys of a node that is down."""

from support import make_pool, wait_until
from support.cluster_helpers import (
    find_keys_on_node,
    get_or_none,
    populate_keys,
    wait_until_down,
    wait_until_up,
)


class GutterFixture:
    def __init__(self, env, ttl="30s"):
        self.node, self.healthy_node, self.gutter_node = env.start_nodes(3)
        self.fault_proxy = env.start_fault_proxy(self.node)
        main_pool = make_pool([self.fault_proxy, self.healthy_node], gutter="spare", gutter_ttl=ttl)
        routes = [{"prefix": "", "pool": "main", "stampede": "off"}]
        self.settings = {
            "pools": {"main": main_pool, "spare": make_pool([self.gutter_node])},
            "routes": routes,
        }
        self.clients = [env.start_sidecar(self.settings).connect() for _ in range(2)]
        self.probe_key, *self.keys = find_keys_on_node(
            self.node, populate_keys(self.clients[0], "key:", 40)
        )

    def start_outage(self):
        self.fault_proxy.refuse_connections()
        for client in self.clients:
            wait_until_down(client, self.probe_key)

    def end_outage(self):
        self.fault_proxy.clear_fault()
        for client in self.clients:
            wait_until_up(client, self.probe_key)


def test_gutter_serves_keys_only_while_node_is_down(env):
    gutter = GutterFixture(env)
    (writer, reader), (key, deleted_key, *_) = gutter.clients, gutter.keys
    assert gutter.gutter_node.get_stats()["total_items"] == 0
    gutter.start_outage()
    assert writer.set(key, "during") == writer.set(deleted_key, "during") == b"STORED"
    assert writer.get(key) == reader.get(key) == b"during"
    assert writer.delete(deleted_key) == b"DELETED"
    assert reader.get_many(gutter.keys) == {key: b"during"}
    assert not find_keys_on_node(gutter.healthy_node, gutter.keys)

    gutter.end_outage()
    assert reader.get_many([key, deleted_key]) == {}
    assert writer.set(key, "after") == b"STORED"
    assert gutter.node.get(key) == reader.get(key) == b"after"


def test_gutter_ttl_caps_every_ttl(env):
    gutter = GutterFixture(env, ttl="3s")
    client, keys = gutter.clients[0], gutter.keys[:5]
    gutter.start_outage()
    for key, ttl in zip(keys, (0, 1000, 2**31 - 1, 2, 2)):
        assert client.set(key, "during", ttl) == b"STORED"
    assert len(client.get_many(keys)) == 5
    client.execute(f"touch {keys[3]} 0")
    client.execute(f"mg {keys[4]} T1000")
    wait_until(lambda: not client.get_many(keys), timeout=8)


def test_values_from_earlier_outage_are_not_served_in_later_outage(env):
    gutter = GutterFixture(env)
    (writer, reader), key = gutter.clients, gutter.keys[0]
    gutter.start_outage()
    assert writer.set(key, "first outage") == b"STORED"
    gutter.end_outage()
    assert writer.set(key, "between") == b"STORED"
    gutter.start_outage()
    assert (writer.get(key), reader.get(key)) == (None, None)


def test_gutter_rejects_conditional_writes_and_arithmetic(env):
    gutter = GutterFixture(env)
    client, (lock, counter, *_) = gutter.clients[0], gutter.keys
    gutter.start_outage()
    assert client.set(counter, "5") == b"STORED"
    for command in (
        f"add {lock} 0 0 1\r\nv",
        f"ms {lock} 1 ME\r\nv",
        f"ma {lock} N0",
        f"incr {counter} 1",
        f"append {counter} 0 0 1\r\n1",
        f"cas {counter} 0 0 1 {client.gets(counter).cas}\r\n1",
    ):
        assert client.execute(command).startswith(b"SERVER_ERROR "), command
    gutter.end_outage()
    assert get_or_none(client, lock) == b"old"
