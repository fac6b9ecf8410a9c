"""Changing the configuration of a running sidecar."""

import itertools
import os
import re
import shutil
import signal

import pytest
import yaml
from support import SANITIZED, make_config, make_pool, run_in_background, wait_until


def make_marked_config(sidecar, nodes, marker, **settings):
    """Returns a configuration identified by `marker`, which `get_marker` reads back."""
    return make_config(nodes, listen=sidecar.address, max_connections=marker, **settings)


def get_marker(sidecar):
    return sidecar.get_stats()["max_connections"]


def test_config_edit_applies_to_open_connections(env):
    first, second = env.start_nodes(2)
    sidecar = env.start_sidecar(make_config([first]))
    client = sidecar.connect()
    before = client.get_stats()
    settings = {
        "listen": sidecar.address,
        "pools": {"main": make_pool([first]), "other": make_pool([second])},
        "routes": [{"prefix": "", "pool": "main"}, {"prefix": "b:", "pool": "other"}],
    }
    sidecar.config_path.write_text(yaml.safe_dump(settings))
    wait_until(lambda: client.set("b:1", "x") and second.get("b:1"))
    after = wait_until(lambda: (stats := client.get_stats())["proxy_config_reloads"] and stats)
    assert (before["proxy_config_reloads"], after["proxy_config_reloads"]) == (0, 1)
    assert after["config_hash"] != before["config_hash"]


def test_configmap_symlink_swap_is_reloaded(env):
    nodes = env.start_nodes(1)
    sidecar = env.start_sidecar(make_config(nodes))
    volume = env.directory

    def publish_config(marker):
        (volume / f"..{marker}").mkdir()
        (volume / f"..{marker}/proxy.yaml").write_text(
            yaml.safe_dump(make_marked_config(sidecar, nodes, marker))
        )
        (volume / "..data_tmp").symlink_to(f"..{marker}")
        os.rename(volume / "..data_tmp", volume / "..data")
        shutil.rmtree(volume / f"..{marker - 1}", ignore_errors=True)

    sidecar.stop()
    publish_config(100)
    sidecar.config_path.unlink()
    sidecar.config_path.symlink_to("..data/proxy.yaml")
    sidecar.start()
    for marker in (101, 102):
        publish_config(marker)
        wait_until(lambda: get_marker(sidecar) == marker)


@pytest.mark.parametrize(
    "text, error_pattern",
    [
        ("pools:\n  main:\n    timout: 1s\n    nodes: [127.0.0.1:1]\n", r":3:5: unknown key"),
        ("pools:\n  main:\n    nodes: [127.0.", r":\d+:\d+: invalid YAML"),
        (None, r":1:1: cannot read the file"),
    ],
    ids=["misspelt", "half-written", "removed"],
)
def test_invalid_file_changes_nothing_and_is_logged_once(env, text, error_pattern):
    nodes = env.start_nodes(1)
    sidecar = env.start_sidecar(make_config(nodes))
    client = sidecar.connect()
    client.set("a", "1")
    config_hash = client.get_stats()["config_hash"]
    sidecar.config_path.unlink() if text is None else sidecar.config_path.write_text(text)
    wait_until(lambda: client.get_stats()["proxy_config_reload_fails"] == 1)
    sidecar.process.send_signal(signal.SIGHUP)
    wait_until(lambda: client.get_stats()["proxy_config_reload_fails"] == 2)

    assert client.get("a") == b"1"
    assert (client.get_stats()["config_ok"], client.get_stats()["config_hash"]) == (0, config_hash)
    wait_until(lambda: re.search(error_pattern, sidecar.read_log()))
    assert (
        len(re.findall(re.escape(str(sidecar.config_path)) + error_pattern, sidecar.read_log()))
        == 1
    )

    sidecar.write_config(make_marked_config(sidecar, nodes, 123))
    wait_until(lambda: get_marker(sidecar) == 123 and client.get_stats()["config_ok"] == 1)


def test_restart_only_settings_are_logged_and_others_applied(env):
    nodes = env.start_nodes(1)
    sidecar = env.start_sidecar(make_config(nodes))
    sidecar.reload(make_config(nodes, listen=env.reserve_address(), workers=2, max_connections=77))
    wait_until(lambda: get_marker(sidecar) == 77)
    assert sidecar.get_stats()["threads"] == 1
    sidecar.wait_for_log("`workers` needs a restart")
    assert re.findall(r"`(\w+)` needs a restart", sidecar.read_log()) == ["listen", "workers"]


def test_reload_rejects_own_address_as_node(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1)))
    sidecar.write_config(make_config([sidecar.address], listen=env.reserve_address()))
    wait_until(lambda: "own address" in sidecar.read_log())
    assert sidecar.connect().set("a", "1") == b"STORED"


def test_sighup_without_config_file_is_ignored(env):
    sidecar = env.start_sidecar(None, "--node", env.start_node().address)
    sidecar.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "no configuration file" in sidecar.read_log())
    assert sidecar.connect().set("a", "1") == b"STORED"


def test_thousand_reloads_under_load_leak_nothing(env):
    nodes = env.start_nodes(3)
    sidecar = env.start_sidecar(make_config(nodes, workers=2))
    variants = itertools.cycle(
        make_marked_config(sidecar, nodes, 100, workers=2, routes=[{"prefix": "k", **patterns}])
        for patterns in (
            {},
            {"copies": 2, "compress": True},
            {"copies": 3, "near_cache": {"size": "64KiB"}},
        )
    )
    numbers = itertools.count()
    control, client = sidecar.connect(), sidecar.connect()

    def write_and_read():
        values = dict.fromkeys((f"k{index}" for index in range(20)), b"%d" % next(numbers))
        client.set_many(values)
        assert list(client.get_many(list(values)).values()) == list(values.values())

    def reload_repeatedly(count):
        for _ in range(count):
            before = control.get_stats()["proxy_config_reloads"]
            sidecar.write_config(next(variants))
            sidecar.process.send_signal(signal.SIGHUP)
            wait_until(lambda: control.get_stats()["proxy_config_reloads"] > before, interval=0.001)

    def get_node_connection_counts():
        return [direct_client.get_stats()["total_connections"] for direct_client in direct_clients]

    direct_clients = [node.connect() for node in nodes]
    with run_in_background(write_and_read):
        reload_repeatedly(100)
        memory, connections = sidecar.get_resident_memory(), get_node_connection_counts()
        reload_repeatedly(1000)
    assert control.get_stats()["proxy_conn_errors"] == 0
    assert get_node_connection_counts() == connections
    assert SANITIZED or sidecar.get_resident_memory() - memory < 512 << 10
