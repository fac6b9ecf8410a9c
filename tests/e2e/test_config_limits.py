"""The time and memory that a configuration can cost, and validation at a reload."""

import json
import os
import signal
import subprocess

import pytest
from support import BINARY, SANITIZED, make_config, wait_until
from support.admin import start_sidecar_with_admin
from support.security import write_file

POOLS = "pools: {main: {nodes: [127.0.0.1:1]}}\n"


def make_aliased_pools(pool_count, node_count, socket_directory="/absent"):
    nodes = ",".join(f"unix:{socket_directory}/{index}" for index in range(node_count))
    aliases = "".join(f"  p{index}: *pool\n" for index in range(1, pool_count))
    return f"pools:\n  p0: &pool {{nodes: [{nodes}]}}\n{aliases}"


def make_nested_aliases(depth):
    lists = [f"a{level}: &a{level} [{f'*a{level - 1},' * 9}]\n" for level in range(1, depth)]
    return "a0: &a0 x\n" + "".join(lists)


def make_routes_with_unknown_pools():
    pools = "".join(f"  {'a' * 60}{index}: {{nodes: a:1}}\n" for index in range(256))
    routes = "".join(f"- {{prefix: p{index}, pool: {'b' * 60}}}\n" for index in range(2000))
    return f"pools:\n{pools}routes:\n{routes}"


def run_check(env, text):
    """Returns the standard error, CPU seconds and peak resident bytes of `mcsidecar check`."""
    # A process forked from pytest inherits its peak memory, so GNU time is the direct parent.
    command = ["time", "--quiet", "--format=%U %S %M", BINARY, "check", write_file(env, text)]
    *errors, usage = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    user_seconds, system_seconds, peak_kib = map(float, usage.split())
    return "\n".join(errors), user_seconds + system_seconds, peak_kib * 1024


OVERSIZED_FILES = {
    "aliased pools": (make_aliased_pools(256, 4096), "more than 500000 keys and values"),
    "aliased nodes": (make_aliased_pools(256, 1000), "more than 16384 nodes in total"),
    "nested aliases": (make_nested_aliases(30), "more than 500000 keys and values"),
    "aliased text": (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 100_000}]", "more than 8MiB of text"),
    "recursive alias": ("routes: &a [*a]\n" + POOLS, "a value that contains it"),
    "flow list": (f"[{'a,' * 500_000}]", "more than 150000 commas and opening brackets"),
    "nested lists": ("[" * 1_000_000, "more than 150000 commas and opening brackets"),
    "deep nesting": ("[" * 100_000, "nested more than 64 levels deep"),
    "unknown pools": (make_routes_with_unknown_pools(), "and more errors"),
    "block list": (POOLS + "routes:\n" + "- a\n" * 250_000, "has more than 10000 items"),
    "unknown keys": ("".join(f"k{index}:\n" for index in range(110_000)), "and more errors"),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_within_time_and_memory_limits(env, name):
    text, expected_error = OVERSIZED_FILES[name]
    errors, cpu_seconds, peak_bytes = run_check(env, text)
    assert expected_error in errors
    assert SANITIZED or (cpu_seconds < 3 and peak_bytes < 64 << 20)


def test_maximum_route_count_is_accepted_with_aliases_and_as_json(env):
    stampede = {"max_wait": "1s", "serve_stale": "5s", "refresh_early": True}
    routes = [{"prefix": f"r{index}:", "stampede": stampede} for index in range(10_000)]
    as_json = json.dumps(make_config(["127.0.0.1:1"], routes=routes), separators=(",", ":"))
    with_aliases = (
        f"{POOLS}routes:\n- {{prefix: a, stampede: &shared {json.dumps(stampede)}}}\n"
        + "".join(f"- {{prefix: r{index}, stampede: *shared}}\n" for index in range(9_999))
    )
    for text in as_json, with_aliases:
        errors, _, peak_bytes = run_check(env, text)
        assert errors == ""
        assert SANITIZED or peak_bytes < 64 << 20


def test_reload_with_too_many_aliases_is_rejected(env):
    sidecar, admin = start_sidecar_with_admin(env, make_config(env.start_nodes(1)))
    sidecar.config_path.write_text(make_aliased_pools(256, 4096, env.directory))
    sidecar.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "with its aliases expanded" in sidecar.read_log(), timeout=5)
    assert admin.get_status_code("/live") == 200


def test_slow_reload_does_not_block_health_checks(env):
    sidecar, admin = start_sidecar_with_admin(env, make_config(env.start_nodes(1)))
    path = sidecar.config_path
    text = path.read_text()
    regular_file = path.rename(path.with_suffix(".saved"))
    os.mkfifo(path)
    sidecar.process.send_signal(signal.SIGHUP)
    # The open returns when the reload opens the FIFO, and the reload lasts until the close.
    with path.open("w") as fifo:
        regular_file.rename(path)
        assert admin.get_status_code("/live") == 200
        assert sidecar.get_stats()["proxy_config_reloads"] == 0
        fifo.write(text)
    wait_until(lambda: sidecar.get_stats()["proxy_config_reloads"] > 0)


@pytest.mark.parametrize(
    "changes, expected_error",
    [
        ({"memory_limit": "4MiB"}, "memory_limit: 16 workers need a memory_limit of at least 64"),
        ({"routes": [{"prefix": "", "split": True}]}, "routes[0].split: a value must fit"),
    ],
    ids=["memory_limit", "split"],
)
def test_reload_is_validated_with_the_running_worker_count(env, changes, expected_error):
    nodes = env.start_nodes(1)
    sidecar = env.start_sidecar(make_config(nodes, workers=16, memory_limit="64MiB"))
    sidecar.write_config(make_config(nodes, listen=sidecar.address, workers=1, **changes))
    assert subprocess.run([BINARY, "check", sidecar.config_path]).returncode == 0
    sidecar.wait_for_log(expected_error)
    assert "the change to workers takes effect only at a restart" in sidecar.read_log()
    wait_until(lambda: sidecar.get_stats()["config_ok"] == 0)
    assert sidecar.connect().set("key", "x" * 200_000) == b"STORED"
