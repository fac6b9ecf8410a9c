"""The admin port (metrics, health checks and limits), log formats and `drain_delay`."""

import json
import re
import signal
import socket
import subprocess
import threading

import pytest
from support import (
    BINARY,
    ROOT,
    make_config,
    make_pool,
    run_in_background,
    run_in_parallel,
    wait_until,
)
from support.admin import AdminPort, start_sidecar_with_admin
from support.client import connect
from support.cluster_helpers import find_keys_on_node, populate_keys, wait_until_down
from support.security import (
    PASSWORD,
    USERNAME,
    CertificateAuthority,
    TlsClient,
    make_auth_config,
    make_tls_flags,
    start_node_with_auth,
)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


@pytest.mark.workers
def test_requests_are_counted_by_route_and_pool_over_all_workers(env):
    first, second = env.start_nodes(2)
    settings = {
        "workers": 3,
        "pools": {"a": make_pool([first]), "b": make_pool([second])},
        "routes": [{"prefix": "user:", "pool": "a"}, {"prefix": "", "pool": "b"}],
    }
    sidecar, admin = start_sidecar_with_admin(env, settings)
    for client in [sidecar.connect() for _ in range(3)]:
        client.set("user:1", "x")
        client.get_many(["user:1", "user:1", "user:2", "other"])

    get_metric = admin.scrape_metrics()
    user_labels = {"pool": "a", "route": "user:*"}
    names = ["requests", "hits", "misses", "writes", "errors"]
    assert [get_metric(f"{name}_total", **user_labels) for name in names] == [12, 6, 3, 3, 0]
    assert get_metric("requests_total", pool="b", route="*") == 3
    assert get_metric("route_duration_seconds_count", **user_labels) == 12
    assert get_metric("request_duration_seconds_bucket", pool="a", le="+Inf") == 12
    assert get_metric("request_duration_seconds_sum", pool="a") > 0
    assert get_metric("request_duration_seconds_sum") == pytest.approx(
        get_metric("route_duration_seconds_sum")
    )
    assert get_metric("connections") == 3

    sidecar.reload({**settings, "routes": settings["routes"][::-1]})
    get_metric = admin.scrape_metrics()
    assert get_metric("requests_total", **user_labels) == get_metric(
        "request_duration_seconds_count", pool="a"
    )
    assert get_metric("requests_total", **user_labels) == 12


def test_slow_reply_is_counted_in_high_latency_bucket(env):
    node = env.start_node()
    sidecar, admin = start_sidecar_with_admin(env, make_config([node], timeout="30s"))
    client = sidecar.connect()
    client.set("key", "x")
    node.pause()
    client.send(b"get key\r\n")
    # The scrape waits half a second for the node's stats, and then omits them.
    get_metric = admin.scrape_metrics()
    assert get_metric("node_up") == 1 and get_metric("node_items") is None
    node.resume()
    assert client.read_line().startswith(b"VALUE")
    get_metric = admin.scrape_metrics()
    assert get_metric("request_duration_seconds_count") == 2
    assert get_metric("request_duration_seconds_bucket", le="0.2048") <= 1
    assert get_metric("route_duration_seconds_sum") > 0.2048


def test_metrics_pass_promtool_and_are_documented(env):
    prefixes = ['quote"back\\slash:', "商品:", "*"]
    routes = [{"prefix": prefix, "ttl_jitter": "10%"} for prefix in prefixes]
    sidecar, admin = start_sidecar_with_admin(env, make_config(env.start_nodes(2), routes=routes))
    sidecar.connect().set("商品:1", "x", ttl=600)
    _, headers, text = admin.send_request("/metrics")
    assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")
    get_metric = admin.scrape_metrics()
    assert [get_metric("writes_total", route=f"{prefix}*") for prefix in prefixes] == [0, 1, 0]

    documentation = (ROOT / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE mcsidecar_(\S+)", text, re.MULTILINE)
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in documentation] == []


def test_every_route_counter_has_a_metric():
    fields = re.findall(r"uint64_t (\w+) = 0", (ROOT / "proxy/stats/route_counters.h").read_text())
    rows = re.findall(r"&RouteCounters::(\w+)", (ROOT / "proxy/admin/route_metrics.h").read_text())
    assert sorted(fields) == sorted([*rows, "nanoseconds"])


def test_node_metrics_match_node_stats_and_polls_are_rate_limited(env):
    node = env.start_node("-m", "2", "-c", "100")
    sidecar, admin = start_sidecar_with_admin(env, make_config([node]))
    client = sidecar.connect()
    for index in range(200):
        client.set(f"key{index}", "x" * 20000)
    node_stats = node.get_stats()
    assert node_stats["evictions"] > 0

    get_metric = admin.scrape_metrics()
    assert (
        get_metric("node_evictions_total", pool="main", node=node.name) == node_stats["evictions"]
    )
    assert get_metric("node_memory_bytes") == node_stats["bytes"]
    assert get_metric("node_items") == node_stats["curr_items"]
    assert get_metric("node_memory_limit_bytes") == 2 << 20
    assert get_metric("node_connections_limit") == 100
    assert get_metric("node_connections") >= 1

    scrapes = run_in_parallel(lambda _: admin.scrape_metrics()("node_requests_total"), range(20))
    assert max(scrapes) <= get_metric("node_requests_total") + 2


def test_dead_node_is_reported_while_sidecar_stays_live_and_ready(env):
    nodes = env.start_nodes(2)
    sidecar, admin = start_sidecar_with_admin(env, make_config(nodes))
    client = sidecar.connect()
    key = find_keys_on_node(nodes[0], populate_keys(client, "key", 50))[0]
    nodes[0].kill()
    wait_until_down(client, key)
    client.execute(f"delete {key}")
    get_metric = admin.scrape_metrics()
    assert [get_metric("node_up", node=node.name) for node in nodes] == [0, 1]
    assert get_metric("node_outages_total") == get_metric("node_journal_keys") == 1
    assert get_metric("node_items", node=nodes[0].name) is None
    assert get_metric("errors_total") >= 2

    nodes[1].kill()
    wait_until(lambda: admin.scrape_metrics()("node_up") == 0)
    assert admin.get_status_code("/live") == admin.get_status_code("/ready") == 200
    assert admin.run_probe().returncode == 0


def test_single_flight_hit_counts_as_avoided_load(env):
    routes = [{"prefix": "", "stampede": {"max_wait": "5s"}}]
    sidecar, admin = start_sidecar_with_admin(env, make_config([env.start_node()], routes=routes))
    filler, reader = sidecar.connect(), sidecar.connect()
    assert filler.get("page:1") is None
    fill_timer = threading.Timer(0.3, filler.set, ["page:1", "new"])
    fill_timer.start()
    assert reader.get("page:1") == b"new"
    fill_timer.join()
    get_metric = admin.scrape_metrics()
    assert get_metric("held_hits_total") == get_metric("loads_avoided_total") == 1


def test_near_cache_hits_are_counted(env):
    node = env.start_node()
    routes = [{"prefix": "", "near_cache": {"max_age": "1h"}}]
    sidecar, admin = start_sidecar_with_admin(env, make_config([node], routes=routes))
    client = sidecar.connect()
    client.set("key", "x")
    for _ in range(500):
        client.get("key")
    assert admin.scrape_metrics()("near_hits_total") == 500 - node.get_stats()["get_hits"] > 0


def test_login_and_handshake_failures_are_counted_without_leaking_secrets(env):
    authority = CertificateAuthority(env)
    identity = authority.issue_certificate()
    untrusted_node = env.start_node(*make_tls_flags(CertificateAuthority(env).issue_certificate()))
    pools = {
        "login": make_pool(
            [start_node_with_auth(env, "ascii")], auth=make_auth_config(env, f"{PASSWORD}-old")
        ),
        "tls": make_pool([untrusted_node], tls={"ca_file": authority.file}),
    }
    sidecar, admin = start_sidecar_with_admin(
        env, {"tls": identity, "auth": make_auth_config(env), "pools": pools}
    )
    wait_until(lambda: admin.scrape_metrics()("tls_failures_total") == 1)  # The start-up check.
    with TlsClient(sidecar.address, authority.make_client_context()) as client:
        client.set("login", f"other {PASSWORD}")
        client.set("login", f"{USERNAME} {PASSWORD}")
    wait_until(lambda: admin.scrape_metrics()("node_login_failures_total", pool="login"))
    wait_until(lambda: admin.scrape_metrics()("node_tls_failures_total", pool="tls"))
    get_metric = admin.scrape_metrics()
    names = ["logins_total", "login_failures_total", "tls_failures_total"]
    assert [get_metric(name) for name in names] == [2, 1, 1]
    assert get_metric("node_login_failures_total", pool="tls") == 0
    assert get_metric("node_tls_failures_total", pool="login") == 0

    sidecar.write_config({"auth": {"username": "a", "password": PASSWORD}, "pools": pools})
    wait_until(lambda: admin.get_status()["reload"]["errors"])
    output = admin.get_text("/status.json") + admin.get_text("/metrics") + sidecar.read_log()
    assert PASSWORD not in output and "PRIVATE KEY" not in output


def test_rejected_reload_is_reported_in_metrics(env):
    settings = make_config([env.start_node()])
    sidecar, admin = start_sidecar_with_admin(env, settings)
    assert admin.scrape_metrics()("config_ok") == 1
    sidecar.write_config({**settings, "wrkers": 2})
    wait_until(lambda: admin.scrape_metrics()("config_ok") == 0)
    assert admin.scrape_metrics()("config_reload_failures_total") == 1
    sidecar.reload({**settings, "workers": 2})
    get_metric = admin.scrape_metrics()
    assert get_metric("config_ok") == get_metric("config_needs_restart") == 1


@pytest.mark.workers
def test_scrapes_during_reloads_see_one_configuration(env):
    nodes = env.start_nodes(3)
    sidecar, admin = start_sidecar_with_admin(env, make_config(nodes, workers=3))
    with run_in_background(admin.scrape_metrics), run_in_background(admin.get_status):
        for iteration in range(60):
            routes = [{"prefix": f"p{index}:"} for index in range(iteration % 5)]
            sidecar.reload(make_config(nodes[: 1 + iteration % 3], workers=3, routes=routes))


def test_keys_are_masked_unless_show_keys_is_set(env):
    settings = make_config([env.start_node()], routes=[{"prefix": "app:session:"}])
    sidecar, admin = start_sidecar_with_admin(env, settings)
    keys = ["app:session:secret:data", "user:secret", "secret", "secret@example.com", "Secret:1"]
    client = sidecar.connect()
    for _ in range(100):
        client.get_many(keys)
    output = [row["key"] for row in admin.get_status()["hot_keys"]]
    families = [re.fullmatch(r"(.*)#[0-9a-f]{4}", key)[1] for key in output]
    assert sorted(families) == ["", "", "", "app:session:", "user:"]
    assert "ecret" not in admin.get_text("/status.json") + admin.get_text("/metrics")

    sidecar.reload({**settings, "show_keys": True})
    assert {row["key"] for row in admin.get_status()["hot_keys"]} == set(keys)
    assert "ecret" not in admin.get_text("/metrics")


def test_unsupported_http_requests_get_error_status(env):
    _, admin = start_sidecar_with_admin(env, make_config([env.start_node()]))
    assert admin.get_status_code("/nothing") == 404
    assert admin.get_status_code("/ready?verbose=1") == 200
    assert admin.send_request("/metrics", "POST", body="x" * 100_000)[0] == 405
    assert admin.send_request("/", headers={"Cookie": "x" * 20_000})[0] == 431
    for request, expected_suffix in [
        (b"get key\r\n\r\n", b"bad HTTP request\n"),
        (b"HEAD /live HTTP/1.1\r\n\r\n", b"Content-Length: 3\r\n\r\n"),
    ]:
        with connect(admin.address, 15) as connection:
            connection.sendall(request)
            assert read_to_end(connection).endswith(expected_suffix)


def test_stalled_scrapers_block_no_requests_and_are_closed(env):
    routes = [{"prefix": f"{index:0200}"} for index in range(3000)]
    sidecar, admin = start_sidecar_with_admin(env, make_config([env.start_node()], routes=routes))
    stalled_connections = [env.enter_context(connect(admin.address, 30)) for _ in range(100)]
    for connection in stalled_connections[-3:]:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
    stalled_connections[-4].sendall(b"GET /metr")
    assert stalled_connections[-1].recv(12) == b"HTTP/1.1 200"

    assert sidecar.connect().set("key", "x") == b"STORED"
    assert admin.run_probe().returncode == 0
    stalled_connections[0].setblocking(False)
    assert stalled_connections[0].recv(1) == b""
    assert stalled_connections[-4].recv(1) == b""
    assert sidecar.stop() == 0


def test_probe_reports_failure_reason(env):
    result = AdminPort(env.reserve_address()).run_probe()
    assert result.returncode == 1 and "is not ready: Connection refused" in result.stderr
    sidecar, admin = start_sidecar_with_admin(env, make_config([env.start_node()]))
    sidecar.pause()
    result = admin.run_probe()
    assert result.returncode == 1 and "timed out" in result.stderr


def test_admin_accepts_address_list_and_reports_address_in_use(env):
    node = env.start_node()
    addresses = [env.reserve_address(family) for family in ("tcp4", "tcp6", "unix")]
    env.start_sidecar(make_config([node], admin=addresses))
    assert [AdminPort(address).run_probe().returncode for address in addresses] == [0, 0, 0]
    command = [
        BINARY,
        "--node",
        node.address,
        "--listen",
        env.reserve_address(),
        "--admin",
        addresses[0],
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1 and "cannot open the admin port" in result.stderr


def test_drain_delay_keeps_serving_until_second_signal(env):
    sidecar, admin = start_sidecar_with_admin(
        env, make_config([env.start_node()], drain_delay="10m")
    )
    sidecar.process.send_signal(signal.SIGTERM)
    wait_until(lambda: admin.get_status_code("/ready") == 503)
    assert admin.get_status_code("/live") == 200
    assert "answered 503" in admin.run_probe().stderr
    assert sidecar.connect().set("key", "x") == b"STORED"
    assert sidecar.stop() == 0


def test_sidecar_exits_when_drain_delay_expires(env):
    sidecar, _ = start_sidecar_with_admin(env, make_config([env.start_node()], drain_delay="300ms"))
    assert sidecar.stop() == 0
    assert "serving for another 300 ms" in sidecar.read_log()


def test_json_logs_have_one_object_per_line(env):
    settings = make_config([env.start_node()], log={"format": "json"})
    sidecar = env.start_sidecar(settings)
    sidecar.write_config({**settings, 'bad "é\n': 1, "worse": 2})
    wait_until(lambda: "worse" in sidecar.read_log())
    sidecar.reload({**settings, "log": {"format": "json", "level": "warning"}})
    sidecar.stop()
    lines = [json.loads(line) for line in sidecar.read_log().splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    assert {"info", "error"} <= {line["level"] for line in lines}
    assert any('unknown key "bad \\"é' in line["message"] for line in lines)
    assert "stopping" not in sidecar.read_log()
