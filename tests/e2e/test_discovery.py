"""Node discovery through DNS and ElastiCache, and re-resolution of host names."""

import socket
import ssl
import subprocess

import pytest
import yaml
from support import BINARY, make_config, wait_until
from support.admin import start_sidecar_with_admin
from support.cluster_helpers import find_keys_on_node, measure_seconds, populate_keys
from support.discovery import (
    SERVICE,
    ZONE,
    DnsServer,
    FakeElastiCacheEndpoint,
    get_pod_name,
    start_node_on_other_ip,
)
from support.security import CertificateAuthority, make_tls_flags, write_file

NO_HANDOVER = {"handover": False}


@pytest.fixture
def dns(env):
    return DnsServer(env)


def get_member_names(sidecar):
    return [name.removeprefix("main/") for name in sidecar.get_stats("nodes")]


def format_member_names(nodes):
    return [f"{get_pod_name(node)}:{node.port}" for node in nodes]


def wait_for_failures(admin, count=2):
    target_count = admin.scrape_metrics()("discovery_failures_total") + count
    wait_until(lambda: admin.scrape_metrics()("discovery_failures_total") >= target_count)


def run_mcsidecar(env, settings, *arguments):
    command = [BINARY, *arguments, write_file(env, yaml.safe_dump(settings))]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_srv_placement_depends_on_names_not_record_order(env, dns):
    nodes = env.start_nodes(3)
    dns.publish(nodes)
    keys = populate_keys(env.start_sidecar(dns.make_config()).connect(), "key:", 200)
    assert all(find_keys_on_node(node, keys) for node in nodes)
    dns.publish(nodes[::-1])
    static_config = make_config(format_member_names(nodes), dns_servers=dns.address)
    for settings in (dns.make_config(), static_config):
        assert list(env.start_sidecar(settings).connect().get_many(keys)) == keys


def test_each_change_is_applied_counted_and_logged_once(env, dns):
    nodes = env.start_nodes(3)
    dns.publish(nodes[:2])
    settings = dns.make_config({"srv": SERVICE, "forget_after": "0s"}, NO_HANDOVER, workers=2)
    sidecar, admin = start_sidecar_with_admin(env, settings)
    assert get_member_names(sidecar) == format_member_names(nodes[:2])
    dns.publish(nodes[1:])
    wait_until(
        lambda: get_member_names(sidecar)
        == get_member_names(sidecar)
        == format_member_names(nodes[1:])
    )
    keys = populate_keys(sidecar.connect(), "key:", 100)
    assert [bool(find_keys_on_node(node, keys)) for node in nodes] == [False, True, True]
    assert admin.scrape_metrics()("discovery_changes_total", pool="main") == 2
    sidecar.wait_for_log("; removed ")
    assert sidecar.read_log().count("discovered") == 2
    assert (
        f"added {format_member_names(nodes)[2]}; removed {format_member_names(nodes)[0]}"
        in sidecar.read_log()
    )


@pytest.mark.parametrize("is_discovered", [True, False])
def test_host_name_follows_ip_change_without_moving_keys(env, dns, is_discovered):
    old, other = env.start_nodes(2)
    new = start_node_on_other_ip(env, old, "127.0.0.2")
    dns.publish([old, other])
    settings = (
        dns.make_config() if is_discovered else make_config(format_member_names([old, other]))
    )
    sidecar = env.start_sidecar({**settings, "dns_servers": dns.address, "dns_refresh": "50ms"})
    client = sidecar.connect()
    keys = populate_keys(client, "key:", 100)
    dns.publish([new, other])
    # The old address still answers, and no write fails during the change.
    wait_until(
        lambda: populate_keys(client, "key:", 100)
        and find_keys_on_node(new, keys) == find_keys_on_node(old, keys)
    )
    assert len(find_keys_on_node(new, keys) + find_keys_on_node(other, keys)) == len(keys)
    assert sidecar.get_stats()["proxy_conn_errors"] == 0


def test_a_records_name_nodes_by_ip(env, dns):
    first = env.start_node()
    nodes = [
        first,
        start_node_on_other_ip(env, first, "127.0.0.2"),
        start_node_on_other_ip(env, first, "127.0.0.10"),
    ]
    dns.publish(nodes, [f"host-record={ZONE},::1"])
    sidecar = env.start_sidecar(dns.make_config({"dns": f"{ZONE}:{first.port}"}))
    assert get_member_names(sidecar) == [node.address for node in nodes]
    keys = populate_keys(sidecar.connect(), "key:", 100)
    assert all(find_keys_on_node(node, keys) for node in nodes)


def test_search_domains_apply(env, dns):
    nodes = env.start_nodes(2)
    dns.publish(nodes)
    launcher = ["env", "LOCALDOMAIN=other.test shop.svc.test", "RES_OPTIONS=ndots:5"]
    sidecar = env.start_sidecar(
        dns.make_config({"srv": "_memcache._tcp.memcached"}), launcher=launcher
    )
    assert get_member_names(sidecar) == format_member_names(nodes)
    assert sidecar.connect().set("a", "1") == b"STORED"
    assert "_memcache._tcp.memcached.other.test" in dns.read_log()


def test_last_valid_answer_is_kept_after_failures_and_empty_replies(env, dns):
    nodes = env.start_nodes(2)
    dns.publish(nodes)
    settings = dns.make_config({"srv": SERVICE, "forget_after": "0s"}, dns_refresh="50ms")
    sidecar, admin = start_sidecar_with_admin(env, settings)
    client = sidecar.connect()
    keys = populate_keys(client, "key:", 50)
    for fault in (
        lambda: dns.serve_records([]),
        lambda: dns.serve_records([f"srv-host={SERVICE}"]),
        dns.kill,
    ):
        fault()
        wait_for_failures(admin)
        assert list(client.get_many(keys)) == keys
    assert admin.scrape_metrics()("discovery_ok") == 0
    assert sidecar.read_log().count("failed, so it keeps its 2 nodes") == 1
    nodes[0].restart()
    wait_until(
        lambda: [client.set(key, "new") for key in keys] and find_keys_on_node(nodes[0], keys)
    )
    dns.publish(nodes)
    wait_until(lambda: admin.scrape_metrics()("discovery_ok") == 1)


def test_absent_member_is_kept_until_forget_after(env, dns):
    nodes = env.start_nodes(3)
    dns.publish(nodes)
    sidecar, admin = start_sidecar_with_admin(env, dns.make_config())
    for present, missing in ((nodes[1:], 1), (nodes, 0), (nodes[:1], 2)):
        dns.publish(present)
        wait_until(lambda: admin.scrape_metrics()("discovery_missing_nodes") == missing)
        assert get_member_names(sidecar) == format_member_names(nodes)
    assert admin.scrape_metrics()("discovery_changes_total") == 1
    sidecar.reload(dns.make_config({"srv": SERVICE, "forget_after": "200ms"}))
    wait_until(lambda: get_member_names(sidecar) == format_member_names(nodes[:1]))


def test_sidecar_starts_before_any_name_resolves(env, dns):
    nodes = env.start_nodes(2)
    dns.serve_records([])
    sidecar, admin = start_sidecar_with_admin(
        env, dns.make_config(routes=[{"prefix": "hot:", "copies": 3}])
    )
    client = sidecar.connect()
    for key in ("plain", "hot:a"):
        assert client.get(key) is None
        assert client.set(key, "1").startswith(b"SERVER_ERROR")
    assert client.execute("flush_all").startswith(b"SERVER_ERROR")
    assert (admin.get_status_code("/ready"), admin.get_status()["pools"][0]["nodes"]) == (200, [])
    dns.publish(nodes)
    wait_until(lambda: client.set("hot:a", "1") == b"STORED")


def test_unresponsive_dns_server_blocks_neither_requests_nor_shutdown(env):
    unresponsive_server = env.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    unresponsive_server.bind(("127.0.0.1", 0))
    unresponsive_server.settimeout(15)
    server = "127.0.0.1:%d" % unresponsive_server.getsockname()[1]
    sidecar = env.start_sidecar(
        make_config([env.start_node(), f"stuck.{ZONE}:1"], dns_servers=server)
    )
    assert b"stuck" in unresponsive_server.recv(512)
    clients = [sidecar.connect() for _ in range(20)]
    for index, client in enumerate(clients):
        client.send(b"set key:%d 0 0 1\r\nx\r\n" % index)
    assert b"STORED" in [client.read_line() for client in clients]
    assert measure_seconds(sidecar.stop) < 10


def test_large_answer_uses_tcp_and_node_limit_is_enforced(env, dns):
    def make_srv_records(count):
        return [f"srv-host={SERVICE},n{index}.t,1" for index in range(count)]

    dns.serve_records(make_srv_records(100))
    sidecar = env.start_sidecar(dns.make_config())
    expected = [f"n{index}.t:1" for index in range(100)]
    wait_until(lambda: get_member_names(sidecar) == expected)
    endpoint = FakeElastiCacheEndpoint(env)
    endpoint.publish(f"n{index}.t||1" for index in range(1025))
    sidecar.reload(dns.make_config({"elasticache": endpoint.address}))
    wait_until(lambda: "it listed over 1024 nodes" in sidecar.read_log())
    assert get_member_names(sidecar) == expected


@pytest.mark.parametrize(
    "config_command", [b"config get cluster", b"get AmazonElastiCache:cluster"]
)
def test_elasticache_discovery(env, dns, config_command):
    nodes = env.start_nodes(3)
    dns.publish(nodes[1:2])
    endpoint = FakeElastiCacheEndpoint(env, config_command)
    entries = [
        f"{get_pod_name(nodes[0])}|127.0.0.1|{nodes[0].port}",
        f"{get_pod_name(nodes[1])}||{nodes[1].port}",
        f"127.0.0.1|127.0.0.1|{nodes[2].port}",
    ]
    endpoint.publish(entries)
    sidecar, admin = start_sidecar_with_admin(
        env, dns.make_config({"elasticache": endpoint.address})
    )
    client = sidecar.connect()
    keys = populate_keys(client, "key:", 100)
    assert all(find_keys_on_node(node, keys) for node in nodes)

    own_entry = f"127.0.0.1||{sidecar.port}"
    for invalid_entries in ([], ["host|ip"], ["a b|c|1"], ["host|127.0.0.1|99999"], [own_entry]):
        endpoint.publish(invalid_entries)
        wait_for_failures(admin)
    endpoint.reply = b"x" * (2 << 20)
    wait_for_failures(admin)
    assert list(client.get_many(keys)) == keys

    moved_node = start_node_on_other_ip(env, nodes[0], "127.0.0.2")
    endpoint.publish([entries[0].replace("|127.0.0.1", "|127.0.0.2"), *entries[1:]])
    expected = find_keys_on_node(nodes[0], keys)
    wait_until(
        lambda: populate_keys(client, "key:", 100)
        and find_keys_on_node(moved_node, keys) == expected
    )


def test_elasticache_discovery_uses_pool_tls(env, dns):
    authority = CertificateAuthority(env)
    identity = authority.issue_certificate()
    node = env.start_node(*make_tls_flags(identity))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity["certificate_file"], identity["key_file"])
    endpoint = FakeElastiCacheEndpoint(env, tls=context)
    endpoint.publish([f"127.0.0.1|127.0.0.1|{node.port}"])
    discover = {"elasticache": endpoint.address}
    client = env.start_sidecar(
        dns.make_config(discover, {"tls": {"ca_file": authority.file}})
    ).connect()
    wait_until(lambda: client.set("a", "1") == b"STORED")
    untrusting_sidecar = env.start_sidecar(
        dns.make_config(discover, {"tls": {"ca_file": CertificateAuthority(env).file}})
    )
    wait_until(lambda: "TLS failed" in untrusting_sidecar.read_log())
    assert get_member_names(untrusting_sidecar) == []


def test_check_sends_no_query_and_explain_resolves_members(env, dns):
    node = env.create_node()
    dns.publish([node])
    assert run_mcsidecar(env, dns.make_config(), "check").returncode == 0
    assert "query[" not in dns.read_log()
    assert (
        f"node {format_member_names([node])[0]}"
        in run_mcsidecar(env, dns.make_config(), "explain", "a", "--config").stdout
    )
    dns.serve_records([])
    result = run_mcsidecar(env, dns.make_config(), "explain", "a", "--config")
    assert "(none discovered)" in result.stdout and "not found" in result.stderr


@pytest.mark.parametrize(
    "pool, top_level_settings, message",
    [
        ({"discover": {}}, {}, "needs one of"),
        ({"discover": {"srv": "a", "dns": "a:1"}}, {}, "only one of"),
        ({"discover": {"srv": "a:1"}}, {}, "not a DNS name"),
        ({"discover": {"dns": "a"}}, {}, "not an address"),
        ({"discover": {"elasticache": "unix:/a"}}, {}, "needs HOST:PORT"),
        ({"discover": {"srv": "a"}, "nodes": ["a:1"]}, {}, "not both"),
        ({"nodes": ["a:1"]}, {"dns_servers": "a:53"}, "needs an IP address"),
    ],
)
def test_invalid_discovery_settings_are_rejected(env, pool, top_level_settings, message):
    result = run_mcsidecar(env, {"pools": {"main": pool}, **top_level_settings}, "check")
    assert result.returncode == 1 and message in result.stderr
