"""The subcommands and options of the command line."""

import re
import subprocess

import pytest
import yaml
from support import BINARY, ROOT, find_nodes_with_key, make_config

TWEMPROXY_CONFIG = """\
sessions:
  listen: 127.0.0.1:22121
  redis: true
  servers:
    - 127.0.0.1:6379:1
web:
  listen: /run/web.sock 0666
  hash: md5
  hash_tag: "{}"
  timeout: 400
  auto_eject_hosts: true
  servers:
    - 127.0.0.1:11212:2 first
    - ::1:11213:1
other:
  listen: 127.0.0.1:22123
  distribution: random
  servers:
    - /run/node.sock:1
"""


def run_mcsidecar(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=60)


@pytest.fixture
def write_config(tmp_path):
    def write_config(text):
        path = tmp_path / "file.yaml"
        path.write_text(text)
        return path

    return write_config


def test_version_matches_cmake_project():
    version = re.search(r"mcsidecar VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert run_mcsidecar("--version").stdout == f"mcsidecar {version}\n"


def test_help_lists_every_command():
    result = run_mcsidecar("--help")
    assert result.returncode == 0
    for argument in (
        "--config",
        "--node",
        "--listen",
        "--zone",
        "check",
        "explain",
        "import-twemproxy",
    ):
        assert argument in result.stdout


@pytest.mark.parametrize(
    "arguments", ["", "--nodes a:1", "check", "explain key", "--config f --node a:1", "chek f"]
)
def test_usage_errors(arguments):
    result = run_mcsidecar(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert "--help" in result.stderr


@pytest.mark.parametrize("name", ["minimal", "example"])
def test_shipped_configs_pass_check(name):
    result = run_mcsidecar("check", ROOT / f"conf/{name}.yaml")
    assert (result.returncode, result.stderr) == (0, "")


def test_markdown_fence_error_is_explained(write_config):
    path = write_config("```yaml\npools: {main: {nodes: [a:1]}}\n```\n")
    assert "remove the Markdown fence" in run_mcsidecar("check", path).stderr


@pytest.mark.parametrize("line_ending", ["\r", "\r\n"])
def test_comment_ends_at_any_line_ending(write_config, line_ending):
    path = write_config(f"pools: {{main: {{nodes: [a:1]}}}}\n# Threads.{line_ending}workers: 0\n")
    assert run_mcsidecar("check", path).stderr.startswith(f"{path}:3:10: workers:")


@pytest.mark.parametrize("page", ["configuration", "placement", "migration"])
def test_documented_configs_pass_check(write_config, page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert run_mcsidecar("check", write_config(block)).stderr == ""


@pytest.mark.parametrize("command", [["check"], ["--config"], ["explain", "key", "--config"]])
def test_every_error_has_line_and_column(write_config, command):
    path = write_config("pools:\n  main:\n    nodes: [127.0.0.1:1]\n    timout: 1s\nworkers: 0\n")
    result = run_mcsidecar(*command, path)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f'{path}:4:5: unknown key "timout" in pools.main; did you mean "timeout"?',
        f'{path}:5:10: workers: "0" is not a whole number from 1 to 256',
    ]


def test_check_binds_no_socket(env, write_config):
    node = env.start_node()
    path = write_config(yaml.safe_dump(make_config([env.reserve_address()], listen=node.address)))
    assert run_mcsidecar("check", path).returncode == 0
    result = run_mcsidecar("--config", path)
    assert result.returncode == 1
    assert node.address in result.stderr


def test_node_address_equal_to_listen_address_is_rejected(env):
    address = env.reserve_address()
    result = run_mcsidecar("--node", address, "--listen", address)
    assert result.returncode == 1
    assert "own address" in result.stderr


def test_explain_reports_node_that_stores_key(env):
    nodes = env.start_nodes(3)
    arguments = [argument for node in nodes for argument in ("--node", node.address)]
    client = env.start_sidecar(None, *arguments).connect()
    for key in "abcdefgh":
        assert client.set(key, "v") == b"STORED"
        explanation = run_mcsidecar("explain", *arguments, key).stdout
        assert [node for node in nodes if node.address in explanation] == find_nodes_with_key(
            nodes, key
        )


def test_import_reports_omitted_settings(write_config):
    path = write_config(TWEMPROXY_CONFIG)
    result = run_mcsidecar("import-twemproxy", path)
    assert result.returncode == 0
    assert yaml.safe_load(result.stdout) == {
        "listen": "unix:/run/web.sock",
        "pools": {
            "web": {
                "nodes": [
                    {"address": "127.0.0.1:11212", "name": "first", "weight": 2},
                    {"address": "[::1]:11213"},
                ],
                "hash_tag": "{}",
                "timeout": "400ms",
                "placement": {"mode": "twemproxy", "hash": "md5"},
            }
        },
    }
    omitted_settings = re.findall(r":\d+:\d+: (\S+): not carried over", result.stderr)
    assert omitted_settings == ["sessions", "web.listen", "web.auto_eject_hosts", "other"]
    assert "any user who can enter its directory can connect" in result.stderr


def test_import_selects_pool_by_option(write_config):
    result = run_mcsidecar("import-twemproxy", write_config(TWEMPROXY_CONFIG), "--pool", "other")
    pools = yaml.safe_load(result.stdout)["pools"]
    assert pools == {"other": {"nodes": [{"address": "unix:/run/node.sock"}]}}
    assert "other.distribution: not carried over" in result.stderr


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("md5", "md6", ':8:9: web.hash: unknown value "md6"; did you mean "md5"?'),
        (":2 first", " first", ":13:7: web.servers[0]: "),
        ("::1:11213:1", "127.0.0.1:11212:1 second", "duplicate node"),
        ("  listen:", "  redis: true\n  listen:", "no memcached pool"),
    ],
)
def test_import_rejects_invalid_config(write_config, old, new, message):
    result = run_mcsidecar("import-twemproxy", write_config(TWEMPROXY_CONFIG.replace(old, new)))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
