"""Compatible placements: store keys through the original client, then read through the sidecar.

The client programs are in placement_clients/.
"""

import json
import subprocess
from pathlib import Path

import pylibmc
import pymemcache
import pytest
import yaml
from support import BINARY, Client, make_pool
from support.servers import Server

ASCII_KEYS = [f"{'k' * (i % 29)}:{i}" for i in range(300)] + ["x" * 240]
ASCII_KEYS += [
    f"{special}{i}" for special in ("'", '"', "'\"", "\\", "a{t}", "{}", "{") for i in range(9)
]
KEYS = ASCII_KEYS + [f"{i}{'.' * (i % 4)}{word}" for word in ("café", "日本", "🙂") for i in range(40)]
EQUAL_WEIGHTS = [1, 1, 1, 1, 1]
UNEQUAL_WEIGHTS = [3, 1, 2, 1, 5]
SHARED_HASHES = ["md5", "fnv1_64", "fnv1a_64", "fnv1_32", "fnv1a_32", "murmur", "jenkins"]
TWEMPROXY_HASHES = [*SHARED_HASHES, "one_at_a_time", "crc16", "crc32", "crc32a", "hsieh"]
PROGRAM_DIRECTORY = Path(__file__).parent / "placement_clients"


def run_placement_client(*command, keys=KEYS):
    result = subprocess.run(
        command,
        cwd=PROGRAM_DIRECTORY,
        input="".join(f"{key}\n" for key in keys).encode(),
        capture_output=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def format_servers(nodes, weights):
    return [f"{node.address.removeprefix('unix:')}:{w}" for node, w in zip(nodes, weights)]


def assert_all_keys_hit(sidecar, nodes, keys):
    assert sum(int(node.get_stats()["curr_items"]) > 0 for node in nodes) > 1
    hits = sidecar.connect().get_many(keys)
    assert [key for key in keys if key not in hits] == []


def assert_placement_matches(env, nodes, placement, weights=None, keys=KEYS):
    weights = weights or [1] * len(nodes)
    entries = [{"address": node.address, "weight": w} for node, w in zip(nodes, weights)]
    sidecar = env.start_sidecar({"pools": {"main": make_pool(entries, placement=placement)}})
    assert_all_keys_hit(sidecar, nodes, keys)


def populate_through_twemproxy(env, lines, **settings):
    """Returns the path of twemproxy's configuration."""
    address = env.reserve_address()
    path = env.directory / "nutcracker.yml"
    lines = "".join(f"\n    - {line}" for line in lines)
    settings = "".join(f"  {key}: {json.dumps(value)}\n" for key, value in settings.items())
    path.write_text(f"main:\n  listen: {address}\n  timeout: 9000\n{settings}  servers:{lines}\n")
    stats_host, stats_port = env.reserve_address().split(":")
    command = ["/usr/sbin/nutcracker", "-c", path, "-a", stats_host, "-s", stats_port]
    twemproxy = Server(address, command, env.directory / "nutcracker.log")
    env.callback(twemproxy.kill)
    twemproxy.start()
    with Client(address) as client:
        client.set_many(dict.fromkeys(KEYS, "v"))
    twemproxy.kill()
    return path


def assert_imported_placement_matches(env, nodes, lines, **settings):
    path = populate_through_twemproxy(env, lines, **settings)
    imported = subprocess.check_output([BINARY, "import-twemproxy", path])
    assert_all_keys_hit(env.start_sidecar(yaml.safe_load(imported)), nodes, KEYS)


# With 25 equal nodes, rounding gives each 39 digests and not 40.
@pytest.mark.parametrize(
    "weights", [EQUAL_WEIGHTS, UNEQUAL_WEIGHTS, [1] * 25], ids=["equal", "unequal", "25"]
)
def test_twemproxy_defaults(env, weights):
    nodes = env.start_nodes(len(weights))
    populate_through_twemproxy(env, format_servers(nodes, weights))
    assert_placement_matches(env, nodes, "twemproxy", weights)


def test_different_placement_misses_most_keys(env):
    nodes = env.start_nodes(5)
    populate_through_twemproxy(env, format_servers(nodes, EQUAL_WEIGHTS))
    hits = env.start_sidecar({"pools": {"main": make_pool(nodes)}}).connect().get_many(KEYS)
    assert 0 < len(hits) < len(KEYS) / 2


@pytest.mark.parametrize("name", TWEMPROXY_HASHES)
def test_twemproxy_hashes(env, name):
    nodes = env.start_nodes(5)
    names = ["bb", "c", "aaa", "a", "ab"]  # Modula orders them by length first.
    lines = [
        f"{server} {name}" for server, name in zip(format_servers(nodes, [3, 1, 2, 1, 6]), names)
    ]
    assert_imported_placement_matches(env, nodes, lines, hash=name, distribution="modula")


def test_twemproxy_aliases_and_tags(env):
    nodes = env.start_nodes(5)
    lines = [
        f"{server} cache{i}" for i, server in enumerate(format_servers(nodes, UNEQUAL_WEIGHTS))
    ]
    assert_imported_placement_matches(
        env, nodes, lines, hash="md5", distribution="ketama", hash_tag="{}"
    )


def test_twemproxy_unix_sockets(env):
    nodes = env.start_nodes(5, family="unix")
    assert_imported_placement_matches(env, nodes, format_servers(nodes, UNEQUAL_WEIGHTS))


LIBMEMCACHED = {
    "libmemcached": ({}, {}),
    "libmemcached-ketama": ({"ketama": True}, {"DISTRIBUTION": "DISTRIBUTION_CONSISTENT"}),
    "libmemcached-ketama-weighted": ({"ketama_weighted": True}, {"LIBKETAMA_COMPATIBLE": True}),
}


def populate_through_pylibmc(lines, behaviors):
    client = pylibmc.Client(lines, behaviors=behaviors)
    assert client.set_multi(dict.fromkeys(KEYS, b"v")) == []
    client.disconnect_all()


@pytest.mark.parametrize("weights", [EQUAL_WEIGHTS, UNEQUAL_WEIGHTS], ids=["equal", "unequal"])
@pytest.mark.parametrize("mode", LIBMEMCACHED)
def test_pylibmc(env, mode, weights):
    nodes = env.start_nodes(5)
    populate_through_pylibmc(format_servers(nodes, weights), LIBMEMCACHED[mode][0])
    assert_placement_matches(env, nodes, mode, weights)


@pytest.mark.parametrize("mode", LIBMEMCACHED)
def test_pylibmc_unix_sockets(env, mode):
    nodes = env.start_nodes(5, family="unix")
    paths = [node.address.removeprefix("unix:") for node in nodes]
    populate_through_pylibmc(paths, LIBMEMCACHED[mode][0])
    assert_placement_matches(env, nodes, mode)


@pytest.mark.parametrize("mode", ["libmemcached", "libmemcached-ketama"])
@pytest.mark.parametrize("name", [*SHARED_HASHES, "crc32"])
def test_pylibmc_hashes(env, mode, name):
    nodes = env.start_nodes(5)
    behaviors = {**LIBMEMCACHED[mode][0], "hash": name.replace("crc32", "crc")}
    populate_through_pylibmc(format_servers(nodes, EQUAL_WEIGHTS), behaviors)
    assert_placement_matches(env, nodes, {"mode": mode, "hash": name})


@pytest.mark.parametrize("weights", [EQUAL_WEIGHTS, UNEQUAL_WEIGHTS], ids=["equal", "unequal"])
@pytest.mark.parametrize("mode", LIBMEMCACHED)
def test_php_with_key_prefix(env, mode, weights):
    nodes = env.start_nodes(5)
    # PHP rejects non-ASCII keys unless it uses the binary protocol.
    options = {**LIBMEMCACHED[mode][1], "PREFIX_KEY": "app:", "BINARY_PROTOCOL": True}
    run_placement_client(
        "php", "populate.php", json.dumps(options), *format_servers(nodes, weights)
    )
    placement = {"mode": mode, "key_prefix": "app:"}
    assert_placement_matches(env, nodes, placement, weights, [f"app:{key}" for key in KEYS])


@pytest.mark.parametrize(
    "locator, mode, weights",
    [
        ("default", "spymemcached", EQUAL_WEIGHTS),
        ("ketama", "spymemcached-ketama", [1] * 25),
        ("weighted", "spymemcached-ketama", UNEQUAL_WEIGHTS),
    ],
)
def test_spymemcached(env, compile_client, locator, mode, weights):
    nodes = env.start_nodes(len(weights))
    command = compile_client(PROGRAM_DIRECTORY / "Populate.java")
    run_placement_client(*command, locator, *format_servers(nodes, weights))
    assert_placement_matches(env, nodes, mode, weights)


def test_gomemcache(env, compile_client):
    a, b, c = env.start_nodes(3)
    # Debian's gomemcache rejects non-ASCII keys.
    addresses = [node.address for node in (a, b, b, c, a)]
    command = compile_client(PROGRAM_DIRECTORY / "populate.go")
    run_placement_client(*command, *addresses, keys=ASCII_KEYS)
    assert_placement_matches(env, [a, b, b, c, a], "gomemcache", keys=ASCII_KEYS)
    assert_placement_matches(env, [a, b, c, a], "gomemcache", [1, 2, 1, 1], ASCII_KEYS)


@pytest.mark.parametrize("family", ["tcp4", "tcp6", "unix"])
@pytest.mark.parametrize("bytes_keys", [False, True], ids=["str", "bytes"])
def test_pymemcache(env, family, bytes_keys):
    nodes = env.start_nodes(5, family=family)
    client = pymemcache.HashClient(
        [node.address for node in nodes], key_prefix=b"app:", allow_unicode_keys=True
    )
    for key in KEYS:
        assert client.set(key.encode() if bytes_keys else key, b"v", noreply=False)
    client.close()
    placement = {"mode": "pymemcache", "key_prefix": "app:", "bytes_keys": bytes_keys}
    assert_placement_matches(env, nodes, placement, keys=[f"app:{key}" for key in KEYS])


@pytest.mark.parametrize(
    "family, weights",
    [("tcp4", EQUAL_WEIGHTS), ("tcp4", UNEQUAL_WEIGHTS), ("unix", UNEQUAL_WEIGHTS)],
)
def test_dalli(env, family, weights):
    nodes = env.start_nodes(5, family=family)
    run_placement_client("ruby", "populate.rb", *format_servers(nodes, weights))
    assert_placement_matches(env, nodes, "dalli", weights)
