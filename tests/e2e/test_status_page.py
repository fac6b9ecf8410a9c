"""The status page, in headless Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from support import Client, make_config, make_pool, run_in_background, wait_until
from support.admin import start_sidecar_with_admin
from support.cluster_helpers import populate_keys
from support.discovery import DnsServer
from support.security import make_auth_config, start_node_with_auth

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = '<img/src=x/onerror=alert(1)><b>"&amp;\\'


class StatusPage:
    def __init__(self, driver):
        self.driver = driver

    def open(self, admin):
        self.driver.get_log("browser")
        self.driver.get(f"http://{admin.address}/")
        wait_until(lambda: self.get_text("#headline") != "Loading")

    def query_all(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def get_text(self, selector):
        return "\n".join(self.query_all(selector, "e.textContent"))

    def get_table(self, name):
        """Returns the rows of the table `name`, indexed by their first cell."""
        headings, *rows = self.query_all(
            f"#{name} tr", "[...e.cells].map(cell => cell.textContent)"
        )
        return {row[0]: dict(zip(headings, row)) for row in rows}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    root_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [
        *CHROMIUM_FLAGS,
        *root_flags,
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("chromedriver"), options=options) as driver:
        yield StatusPage(driver)


def test_page_shows_health_and_then_failures(env, page):
    nodes = env.start_nodes(2)
    heavy = {"address": nodes[1].address, "name": "heavy", "weight": 3}
    settings = make_config([nodes[0], heavy], routes=[{"prefix": "user:", "stampede": False}])
    sidecar, admin = start_sidecar_with_admin(env, settings)
    client = sidecar.connect()
    keys = populate_keys(client, "user:", 18) + ["user:absent", "user:gone"]
    with run_in_background(lambda: client.get_many(keys)):
        page.open(admin)
        wait_until(
            lambda: page.query_all("path:last-child", "e.getTotalLength() > 0") == [True] * 4
        )
        assert page.get_text("#headline") == "Healthy"
        assert float(page.get_text("#ratio b").rstrip("%")) == pytest.approx(90, abs=2)
        assert page.get_text("#latency b").endswith("s")
        assert list(page.get_table("routes")) == ["user:*", "*"]
        row = page.get_table("nodes")["heavy"]
        assert row["State"] == "up" and row["Memory"].endswith("of 64 MiB")
        assert float(row["Share of keys"].rstrip("%")) == pytest.approx(75, abs=2)
        assert all(
            key.startswith("user:#") for key in wait_until(lambda: page.get_table("hot-keys"))
        )

        nodes[1].kill()
        sidecar.write_config({**settings, "wrkers": 2})
        for finding in ["Node heavy is down", "failing, most on user:*", 'unknown key "wrkers"']:
            wait_until(lambda: finding in page.get_text("#diagnostics"))
    assert page.get_text("#headline") == "Unhealthy"
    assert page.get_table("nodes")["heavy"]["State"] == "down"
    assert page.get_text("#reload").endswith("was refused.")
    assert page.driver.get_log("browser") == []

    sidecar.stop()
    wait_until(lambda: "does not answer" in page.get_text("#diagnostics"))
    page.driver.get("about:blank")


def test_page_reports_wrong_password(env, page):
    main_pool = make_pool([start_node_with_auth(env, "ascii")], auth=make_auth_config(env, "wrong"))
    sidecar, admin = start_sidecar_with_admin(
        env, {"pools": {"main": main_pool}, "auth": make_auth_config(env)}
    )
    page.open(admin)

    def shows_finding(finding):
        with Client(sidecar.address) as client:
            client.set("login", "app wrong")
        return finding in page.get_text("#diagnostics")

    for finding in ["logins a second are refused", "Node node-0 refuses the login"]:
        wait_until(lambda: shows_finding(finding), timeout=30, interval=0.2)
    page.driver.get("about:blank")


def test_page_reports_discovery_failure(env, page):
    dns = DnsServer(env)
    dns.publish([])
    _, admin = start_sidecar_with_admin(env, dns.make_config())
    page.open(admin)
    assert (
        page.get_text("#diagnostics li")
        == "Pool main has no nodes.\nDiscovery of pool main is failing."
    )
    assert admin.run_probe().returncode == 0
    dns.publish([env.start_node()])
    wait_until(lambda: page.get_text("#headline") == "Healthy" and page.get_table("nodes"))
    page.driver.get("about:blank")


def test_markup_in_keys_and_names_is_escaped(env, page):
    node = env.start_node()
    settings = make_config(
        [{"address": node.address, "name": MARKUP}], show_keys=True, routes=[{"prefix": MARKUP}]
    )
    sidecar, admin = start_sidecar_with_admin(env, settings)
    client = sidecar.connect()
    for _ in range(100):
        client.get_many([MARKUP, "商品".encode() + b"\xff\x01"])
    node.kill()
    page.open(admin)
    assert set(page.get_table("hot-keys")) == {MARKUP, "商品\\xff\\x01"}
    assert MARKUP in page.get_table("nodes") and f"{MARKUP}*" in page.get_table("routes")
    wait_until(lambda: f"Node {MARKUP} is down" in page.get_text("#diagnostics"))
    assert page.query_all("img, table b, li b", "e.outerHTML") == []
    assert page.driver.get_log("browser") == []
    page.driver.get("about:blank")
