"""Unmodified client libraries and tools. The programs are in clients/."""

import subprocess
import sys
from pathlib import Path

import bmemcached
import pytest
from support import make_config

PROGRAM_DIRECTORY = Path(__file__).parent / "clients"
PYTHON = [sys.executable, "python_client.py"]
PHP = ["php", "php_client.php"]
CLIENTS = {
    "pymemcache": [*PYTHON, "pymemcache"],
    "pylibmc-text": [*PYTHON, "pylibmc-text"],
    "pylibmc-binary": [*PYTHON, "pylibmc-binary"],
    "django-pymemcache": [*PYTHON, "django-pymemcache"],
    "django-pylibmc": [*PYTHON, "django-pylibmc"],
    "php-text": [*PHP, "text"],
    "php-binary": [*PHP, "binary"],
    "php-session": [*PHP, "session"],
    "dalli": ["ruby", "dalli_client.rb"],
    "spymemcached-text": ["SpyClient.java", "text"],
    "spymemcached-binary": ["SpyClient.java", "binary"],
    "gomemcache": ["go_client.go"],
    "memjs": ["node", "memjs_client.js"],
}


def run_program(*command):
    result = subprocess.run(command, cwd=PROGRAM_DIRECTORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["plain", "replicated"])
@pytest.mark.parametrize("name", CLIENTS)
def test_common_operations(env, compile_client, name, route):
    command = CLIENTS[name]
    if command[0].endswith((".java", ".go")):
        command = [*compile_client(PROGRAM_DIRECTORY / command[0]), *command[1:]]
    routes = [{"prefix": "replicated:", "copies": 3, "ttl_jitter": "10%"}]
    sidecar = env.start_sidecar(make_config(env.start_nodes(3), routes=routes))
    assert run_program(*command, str(sidecar.port), f"{route}:") == "ok\n"


@pytest.mark.parametrize("name", ["pymemcache", "pylibmc-binary", "php-text", "dalli", "memjs"])
def test_common_operations_with_combined_patterns(env, name):
    route = {
        "prefix": "",
        "stampede": {"serve_stale": "30s", "refresh_early": True},
        "near_cache": True,
        "namespace": {"segments": [1]},
        "compress": {"min_size": "64B"},
        "split": True,
    }
    sidecar = env.start_sidecar(make_config(env.start_nodes(2), routes=[route]))
    assert run_program(*CLIENTS[name], str(sidecar.port), "p:") == "ok\n"


@pytest.mark.parametrize("copies", [1, 3])
def test_memccapable(env, copies):
    sidecar = env.start_sidecar(
        make_config(env.start_nodes(3), routes=[{"prefix": "", "copies": copies}])
    )
    report = run_program("memccapable", "-h", "127.0.0.1", "-p", str(sidecar.port), "-t", "10")
    assert report.count("[pass]") == 54, report


def test_datadog_check_library_reads_stats(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(2, "-m", "32")))
    client = bmemcached.Client([sidecar.address])
    stats = client.stats()[sidecar.address]
    client.disconnect_all()
    assert int(stats["limit_maxbytes"]) == 64 << 20
    assert {"get_hits", "cmd_get", "bytes", "curr_items"} <= stats.keys()
