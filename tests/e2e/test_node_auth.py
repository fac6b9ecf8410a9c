"""Authentication to nodes, and SASL nodes, which support only the binary protocol."""

from itertools import zip_longest
from pathlib import Path

import bmemcached
import pytest
from support import make_config, make_pool, run_in_parallel, wait_until
from support.command_generator import CommandGenerator
from support.security import (
    PASSWORD,
    USERNAME,
    CertificateAuthority,
    make_auth_config,
    make_tls_flags,
    start_node_with_auth,
)
from support.values import MARKER, MultiProtocolClient, make_random_bytes, write_key_file
from test_clients import CLIENTS, run_program
from test_differential import ServerUnderTest, replies_match

for_each_method = pytest.mark.parametrize("method", ["ascii", "sasl"])


def make_login_config(nodes, login, **settings):
    return {"pools": {"main": make_pool(nodes, auth=login)}, **settings}


def start_sasl_sidecar(env, *flags, **settings):
    nodes = [start_node_with_auth(env, "sasl", *flags) for _ in range(2)]
    return env.start_sidecar(
        make_login_config(nodes, make_auth_config(env, method="sasl"), **settings)
    )


def read_directly(node, method, key):
    if method == "sasl":
        client = bmemcached.Client([node.address], USERNAME, PASSWORD)
        value = client.get(key)
        client.disconnect_all()
        return value and value.encode()
    client = node.connect()
    assert client.set("login", f"{USERNAME} {PASSWORD}") == b"STORED"
    return client.get(key)


@for_each_method
def test_sidecar_logs_in_on_every_connection(env, method):
    node = start_node_with_auth(env, method)
    client = env.start_sidecar(
        make_login_config([node], make_auth_config(env, method=method))
    ).connect()
    assert client.set("k", "v") == b"STORED"
    assert read_directly(node, method, "k") == b"v"
    node.restart()
    wait_until(lambda: client.set("k", "w") == b"STORED")
    assert read_directly(node, method, "k") == b"w"


@for_each_method
def test_login_works_over_tls(env, method):
    authority = CertificateAuthority(env)
    node = start_node_with_auth(env, method, *make_tls_flags(authority.issue_certificate()))
    main_pool = make_pool(
        [node], auth=make_auth_config(env, method=method), tls={"ca_file": authority.file}
    )
    client = env.start_sidecar({"pools": {"main": main_pool}}).connect()
    assert (client.set("k", "v"), client.get("k")) == (b"STORED", b"v")


@for_each_method
def test_wrong_password_is_logged_once_and_fixed_by_reload(env, method):
    node = start_node_with_auth(env, method)
    login = make_auth_config(env, "wr0ng-pass", method=method)
    sidecar = env.start_sidecar(make_login_config([node], login, workers=2))
    client = sidecar.connect()
    assert client.set("k", "v").startswith(b"SERVER_ERROR")
    Path(login["password_file"]).write_text(PASSWORD)
    wait_until(lambda: client.set("k", "v") == b"STORED" and client.get("k"))
    (line,) = [line for line in sidecar.read_log().splitlines() if "is down" in line]
    assert f"node {node.address} is down: authentication failed: it refused" in line
    assert "wr0ng-pass" not in sidecar.read_log() and PASSWORD not in sidecar.read_log()


def test_missing_auth_setting_is_logged_when_node_requires_password(env):
    node = start_node_with_auth(env, "ascii")
    node.kill()
    sidecar = env.start_sidecar(make_config([node]))
    wait_until(lambda: "Connection refused" in sidecar.read_log())
    node.start()
    wait_until(
        lambda: "it wants a password, and the pool has no auth setting" in sidecar.read_log()
    )


@for_each_method
def test_password_is_not_stored_on_node_without_auth(env, method):
    node = env.start_node()
    client = env.start_sidecar(
        make_login_config([node], make_auth_config(env, method=method))
    ).connect()
    assert client.set("k", "v") == b"STORED"
    assert (node.get("k"), node.get_stats()["cmd_set"]) == (b"v", 1)


@for_each_method
def test_pending_invalidations_survive_password_change(env, method):
    node = start_node_with_auth(env, method)
    valid_settings = make_login_config([node], make_auth_config(env, method=method))
    sidecar = env.start_sidecar(valid_settings)
    client = sidecar.connect()
    client.set_many({"changed": "old", "kept": "old"})
    sidecar.reload(make_login_config([node], make_auth_config(env, "wrong", method=method)))
    wait_until(lambda: "authentication failed" in sidecar.read_log())
    assert client.set("changed", "new").startswith(b"SERVER_ERROR")
    assert read_directly(node, method, "changed") == b"old"
    sidecar.reload(valid_settings)
    wait_until(lambda: client.get("kept"))
    assert client.get("changed") is None


def test_invalidation_overflow_hides_older_items_on_sasl_node(env):
    fault_proxy = env.start_fault_proxy(start_node_with_auth(env, "sasl"))
    sidecar = env.start_sidecar(
        make_login_config([fault_proxy], make_auth_config(env, method="sasl"), journal_size="1KiB")
    )
    client = sidecar.connect()
    keys = [f"key-{number}" for number in range(200)]
    client.set_many(dict.fromkeys(keys, "old"))
    fault_proxy.refuse_connections()
    for key in keys:
        assert client.delete(key).startswith(b"SERVER_ERROR")
    fault_proxy.clear_fault()
    wait_until(lambda: client.set("fresh", "v") == b"STORED" and client.get("fresh"))
    assert client.get_many(keys) == {}
    assert client.add(keys[-1], "new") == b"STORED"


class SaslCommandGenerator(CommandGenerator):
    """Omits the meta commands and flags that the binary protocol cannot express."""

    def __init__(self, seed):
        super().__init__(seed)
        self.pick = lambda choices: self.random.choice([c for c in choices if c != b"me absent"])

    def pick_mg_flags(self, key):
        return [flag for flag in super().pick_mg_flags(key) if flag[0] not in "tuNR"]

    def pick_md_flags(self, key):
        return []

    def pick_ma_flags(self, key):
        return [flag for flag in super().pick_ma_flags(key) if flag != "t"]


@pytest.mark.parametrize("seed", range(3))
def test_sasl_node_replies_match_plain_memcached(env, seed):
    servers = env.start_node("-m", "512"), start_sasl_sidecar(env, "-m", "512")
    targets = [ServerUnderTest(server, seed) for server in servers]
    for target in targets:
        target.generator = SaslCommandGenerator(seed)
    cas_mapping = {}
    for batch in range(60):
        for expected, actual in zip_longest(*(target.run_batch() for target in targets)):
            assert replies_match(expected, actual, cas_mapping), (
                batch,
                [c[:80] for c in targets[1].commands],
            )
    assert len(cas_mapping) > 30


@pytest.mark.parametrize("name", ["pymemcache", "pylibmc-binary", "php-session", "dalli"])
def test_clients_work_on_sasl_nodes(env, name):
    assert run_program(*CLIENTS[name], str(start_sasl_sidecar(env).port), "p:") == "ok\n"


def test_meta_requests_unsupported_by_sasl_nodes_are_rejected(env):
    client = start_sasl_sidecar(env, routes=[{"prefix": "", "on_error": "miss"}]).connect()
    client.set("k", "1")
    for command, flag in [
        *((f"mg k v q {flag}", flag) for flag in ("t", "l", "h", "u", "N30", "R30")),
        ("md k I", "I"),
        ("md k x", "x"),
        ("ma k T30", "T"),
        ("ms k 1 E7\r\n2", "E"),
    ]:
        client.send(f"get k\r\n{command}\r\n")
        assert client.read_items()[0].value == b"1"
        expected_error = f"SERVER_ERROR a node with SASL cannot do the meta flag {flag[0]}"
        assert client.read_line().decode().startswith(expected_error)
    assert client.execute("me k") == b"SERVER_ERROR a node with SASL cannot do me"


def test_stats_and_flush_reach_sasl_nodes(env):
    client = start_sasl_sidecar(env, "-m", "32").connect()
    client.set_many({f"k{number}": "v" for number in range(10)})
    assert (client.get_stats()["curr_items"], client.get_stats()["limit_maxbytes"]) == (
        10,
        64 << 20,
    )
    assert client.get_stats("items")["items:1:number"] == 10
    assert (client.execute("flush_all"), client.get("k1")) == (b"OK", None)
    no_flush_client = start_sasl_sidecar(env, "-F").connect()
    assert no_flush_client.execute("flush_all") == b"CLIENT_ERROR flush_all not allowed"


def test_single_flight_works_on_sasl_nodes(env):
    stampede = {"max_wait": "10s", "reject_stale_fills": True}
    sidecar = start_sasl_sidecar(
        env, routes=[{"prefix": "", "stampede": stampede, "ttl_jitter": "10%"}]
    )

    def read_or_fill(client):
        return client.get("hot") or client.set("hot", "filled", 600)

    replies = run_in_parallel(read_or_fill, [sidecar.connect() for _ in range(8)])
    assert sorted(replies) == [b"STORED"] + [b"filled"] * 7


@pytest.mark.parametrize("protocol", MultiProtocolClient.PROTOCOLS)
def test_value_transforms_and_namespaces_work_on_sasl_nodes(env, protocol):
    route = {
        "prefix": "",
        "namespace": {"segments": [1]},
        "stampede": {"reject_stale_fills": True},
        "compress": True,
        "split": True,
        "encrypt": {"key_files": [write_key_file(env)]},
    }
    app = MultiProtocolClient(start_sasl_sidecar(env, routes=[route]), protocol)
    for value in (b"", b"text " * 1000, MARKER, make_random_bytes(1_200_000)):
        assert app.get("user:a") is None
        assert app.store("add", "user:a", value, flags=7, ttl=100)
        assert app.touch("user:a", 200)
        assert app.store("set", "user:a", value + b"!", flags=8, cas=app.read("user:a")[2])
        assert not app.store("append", "user:a", b"?")
        assert app.read("user:a", ttl=300)[:2] == (value + b"!", 8)
        assert app.delete("user:*")


def test_item_inspection_on_sasl_node_preserves_ttl(env):
    node = env.start_node()  # Accepts the binary protocol, and also reports TTLs.
    routes = [{"prefix": "", "compress": True, "split": True}]
    client = env.start_sidecar(
        make_login_config([node], make_auth_config(env, method="sasl"), routes=routes)
    ).connect()
    client.set_many({"plain": "b", "compressed": "text " * 1000}, ttl=100)
    assert client.store("prepend", "plain", "a") == b"STORED"
    assert client.cas("plain", "x", 12345) == b"EXISTS"
    assert client.store("prepend", "compressed", "a") == (
        b"SERVER_ERROR a node with SASL cannot rewrite a value and keep its TTL"
    )
    assert client.get_many(["plain", "compressed"]) == {
        "plain": b"ab",
        "compressed": b"text " * 1000,
    }
    assert 0 < node.get_ttl("plain") <= 100 and 0 < node.get_ttl("compressed") <= 100
