"""Each recipe of docs/recipes.md, with the YAML on that page and unmodified clients."""

import re

import pylibmc
import pytest
import yaml
from pymemcache.client.base import Client
from support import ROOT, find_nodes_with_key, make_config, run_in_parallel, wait_until
from support.values import MIB, make_random_bytes, write_key_file

SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/recipes.md").read_text().split("## "))


class RecipeFixture:
    """Three nodes and two sidecars."""

    def __init__(self, env, library):
        self.env, self.library = env, library
        self.nodes = env.start_nodes(3)

    def start_recipe(self, title, client_count=2, **settings):
        snippet = re.search(r"```yaml\n(.*?)```", SECTIONS[title], re.DOTALL)
        if snippet:
            text = snippet[1].replace("/run/secrets/cache-key", write_key_file(self.env))
            settings = yaml.safe_load(text)
        sidecars = [self.env.start_sidecar(make_config(self.nodes, **settings)) for _ in range(2)]
        return [self.connect(sidecars[number % 2]) for number in range(client_count)]

    def connect(self, sidecar):
        if self.library == "pymemcache":
            client = Client(("127.0.0.1", sidecar.port), default_noreply=False)
            self.env.callback(client.close)
        else:
            client = pylibmc.Client([sidecar.address], binary=True, behaviors={"cas": True})
            self.env.callback(client.disconnect_all)
        return client

    def get_hit_counts(self):
        return [node.get_stats()["get_hits"] for node in self.nodes]


@pytest.fixture(params=["pymemcache", "pylibmc-binary"])
def recipes(env, request):
    return RecipeFixture(env, request.param)


def test_invalidate_user(recipes):
    writer, reader = recipes.start_recipe("Invalidate everything about a user")
    keys = ["user:info:1001", "user:friends:1001", "user:info:1002"]
    writer.set_multi(dict.fromkeys(keys, b"x"))
    assert writer.delete("user:*:1001")
    assert list(reader.get_multi(keys)) == ["user:info:1002"]


def test_lock(recipes):
    clients = recipes.start_recipe("Lock", 8)
    for _ in range(5):
        assert sum(run_in_parallel(lambda client: client.add("lock:a", b"", 30), clients)) == 1
        assert clients[0].delete("lock:a")


def test_rate_limit(recipes):
    def is_allowed(client):
        client.add("rate:1001:29984511", b"0", 120)
        return client.incr("rate:1001:29984511", 1) <= 100

    clients = recipes.start_recipe("Counter or rate limit", 6)
    assert (
        sum(run_in_parallel(lambda client: sum(is_allowed(client) for _ in range(30)), clients))
        == 100
    )


def test_list(recipes):
    clients = recipes.start_recipe("List", 4)

    def append_entries(number):
        clients[number].add("list:a", b"")
        return all(clients[number].append("list:a", b"%d" % number * 99_999 + b",") for _ in "123")

    assert all(run_in_parallel(append_entries, range(4)))
    value, cas_value = clients[0].gets("list:a")
    assert sorted(value.split(b",")[:-1]) == [b"%d" % (n // 3) * 99_999 for n in range(12)]
    assert clients[0].cas("list:a", value[:100_000], cas_value)
    assert clients[1].get("list:a") == value[:100_000]


def test_negative_caching(recipes):
    long_wait_routes = [{"prefix": "", "stampede": {"max_wait": "4s"}}]
    clients = recipes.start_recipe("Negative caching", 6, routes=long_wait_routes)

    def load_if_missing(client):
        return client.get("row:none") is None and client.set("row:none", b"", 30)

    assert sum(run_in_parallel(load_if_missing, clients)) == 1
    assert clients[1].get("row:none") == b""


def test_hot_key(recipes):
    writer, reader = recipes.start_recipe("Hot key")
    writer.set("config:a", b"1")
    assert {reader.get("config:a") for _ in range(300)} == {b"1"}
    assert sum(recipes.get_hit_counts()) < 150
    writer.set("config:a", b"2")
    wait_until(lambda: reader.get("config:a") == b"2")
    find_nodes_with_key(recipes.nodes, "config:a")[0].kill()
    assert writer.get("config:a") == b"2"


def test_avalanche(recipes):
    clients = recipes.start_recipe("Avalanche", 6)
    keys = [f"page:{number}" for number in range(30)]
    clients[0].set_multi(dict.fromkeys(keys, b"old"), 3000)
    assert len({find_nodes_with_key(recipes.nodes, key)[0].get_ttl(key) for key in keys}) > 15
    find_nodes_with_key(recipes.nodes, "page:0")[0].connect().execute(
        "touch page:0 50"
    )  # In the stale period.
    assert sorted(client.get("page:0") or b"" for client in clients) == [b""] + [b"old"] * 5


def test_large_value(recipes):
    writer, reader = recipes.start_recipe("Large value")
    value = make_random_bytes(3 * MIB) + bytes(3 * MIB)
    assert writer.set("report:a", value)
    assert reader.get("report:a") == value
    assert sum(node.get_stats()["bytes"] for node in recipes.nodes) < 4 * MIB


def test_sensitive_value(recipes):
    writer, reader = recipes.start_recipe("Sensitive value")
    assert writer.set("session:a", b"a secret")
    assert reader.get("session:a") == b"a secret"
    assert b"secret" not in find_nodes_with_key(recipes.nodes, "session:a")[0].get("session:a")
