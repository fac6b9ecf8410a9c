"""The alert rules and the dashboard in deploy/monitoring, with a real Prometheus."""

import json
import re
import subprocess
from urllib.parse import urlencode

import yaml
from support import ROOT, make_config, run_in_background, wait_until
from support.admin import AdminPort, start_sidecar_with_admin
from support.discovery import DnsServer
from support.servers import Server

MONITORING = ROOT / "deploy/monitoring"
VARIABLES = {"$job": ".*", "$pool": ".*", "$__rate_interval": "1m"}


def test_alert_rules_pass_their_tests_and_are_documented():
    for command in (["check", "rules", "alerts.yaml"], ["test", "rules", "alerts_test.yaml"]):
        subprocess.run(["promtool", *command], cwd=MONITORING, check=True)
    rules, cases = ((MONITORING / name).read_text() for name in ("alerts.yaml", "alerts_test.yaml"))
    alerts = set(re.findall(r"alert: (\w+)", rules))
    assert alerts == set(re.findall(r"alertname: (\w+)", cases))
    assert alerts == set(re.findall(r"`(Cache\w+)`", (ROOT / "docs/monitoring.md").read_text()))


def test_alert_rules_use_only_exported_metrics(env):
    dns = DnsServer(env)
    dns.publish([env.start_node()])
    _, admin = start_sidecar_with_admin(env, dns.make_config())
    metric_names = set(
        re.findall(r"(?<!:)mcsidecar_(\w+)", (MONITORING / "alerts.yaml").read_text())
    )
    assert len(metric_names) > 5
    wait_until(lambda: None not in map(admin.scrape_metrics(), metric_names))


def test_every_dashboard_panel_gets_data(env):
    sidecar, admin = start_sidecar_with_admin(env, make_config([env.start_node()]))
    job = {"job_name": "sidecars", "static_configs": [{"targets": [admin.address]}]}
    settings = env.directory / "prometheus.yaml"
    settings.write_text(yaml.dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    address = env.reserve_address()
    command = [
        "prometheus",
        f"--config.file={settings}",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={env.directory}/prometheus",
    ]
    server = Server(address, command, env.directory / "prometheus.log")
    env.callback(server.kill)
    server.start()
    prometheus = AdminPort(address)
    wait_until(lambda: prometheus.get_status_code("/-/ready") == 200, timeout=60, interval=0.1)

    def has_data(query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        response = json.loads(prometheus.get_text("/api/v1/query?" + urlencode({"query": query})))
        return any(series["value"][1] != "NaN" for series in response["data"]["result"])

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) > 10
    client = sidecar.connect()
    with run_in_background(lambda: client.set("key", "x") and client.get("key")):
        for query in queries:
            wait_until(lambda: has_data(query), timeout=60, interval=0.2)
