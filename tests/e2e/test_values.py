"""Value transforms (`compress`, `split` and `encrypt`), and envelope handling on every route."""

import random
import struct
import subprocess
import time

import pytest
from support import (
    BINARY,
    SANITIZED,
    Op,
    find_nodes_with_key,
    make_config,
    run_in_background,
    run_in_parallel,
    wait_until,
)
from support.cluster_helpers import wait_until_down
from support.values import (
    MARKER,
    MIB,
    MultiProtocolClient,
    get_chunk_keys,
    list_stored_keys,
    make_random_bytes,
    write_key_file,
)

TEXT = b"a sentence that repeats itself. " * 200
# Items of at most 32 KiB, so that splitting takes little data.
SMALL_ITEMS = ("-I", "32k", "-o", "slab_chunk_max=16384")
LARGE_VALUE = make_random_bytes(200_000)
OTHER_PATTERNS = {
    "copies": 2,
    "ttl_jitter": "10%",
    "stampede": {"serve_stale": "30s", "refresh_early": True, "reject_stale_fills": True},
    "near_cache": {"max_age": "1s"},
    "namespace": {"segments": [1]},
}


def start_transform_sidecar(env, nodes, *transforms, top_level_settings=None, **route):
    for name in transforms:
        route[name] = {"key_files": [write_key_file(env)]} if name == "encrypt" else True
    return env.start_sidecar(
        make_config(nodes, routes=[{"prefix": "", **route}], **(top_level_settings or {}))
    )


def get_stored_value(nodes, key):
    return find_nodes_with_key(nodes, key)[0].get(key)


def get_ttls(nodes, keys):
    return [find_nodes_with_key(nodes, key)[0].get_ttl(key) for key in keys]


@pytest.mark.parametrize(
    "transforms, other_patterns",
    [
        ("", {}),
        ("", {"stampede": False}),
        ("compress", {}),
        ("split", {}),
        ("encrypt", {}),
        ("compress split encrypt", {}),
        ("compress split encrypt", OTHER_PATTERNS),
    ],
)
def test_random_commands_match_memcached_with_large_item_limit(env, transforms, other_patterns):
    sidecar = start_transform_sidecar(
        env, env.start_nodes(2, *SMALL_ITEMS), *transforms.split(), **other_patterns
    )
    reference = env.start_node("-I", "8m")
    values = [
        b"",
        b"1",
        MARKER,
        MARKER[:5],
        MARKER[5:],
        MARKER[15:],
        MARKER + b"\1\0x",
        TEXT[:1500],
    ]
    if "split" in transforms:
        values += [
            LARGE_VALUE[:20_000],
            LARGE_VALUE[:70_000],
            MARKER + LARGE_VALUE[:40_000],
            TEXT * 9,
        ]
    rng = random.Random(transforms)
    for protocol in MultiProtocolClient.PROTOCOLS:
        clients = [MultiProtocolClient(endpoint, protocol) for endpoint in (sidecar, reference)]
        for step in range(200):
            key, value = f"{protocol}:{rng.randrange(3)}", rng.choice(values)
            flags = rng.choice([0, 1, 0xFFFFFFFF])
            command = rng.choice("set add replace append prepend cas stale touch delete".split())

            def run_command(client):
                if command in ("touch", "delete"):
                    return client.touch(key, 900) if command == "touch" else client.delete(key)
                if command not in ("cas", "stale"):
                    return client.store(command, key, value, flags, 600)
                cas_value = (client.read(key) or [1])[-1] + (1000 if command == "stale" else 0)
                return client.store("set", key, value, flags, cas=cas_value)

            assert run_command(clients[0]) == run_command(clients[1]), (protocol, step, command)
            ttl = rng.choice([None, 700])
            actual, expected = ((client.read(key, ttl) or ())[:2] for client in clients)
            assert actual == expected, (protocol, step, command)


@pytest.mark.parametrize("protocol", MultiProtocolClient.PROTOCOLS)
def test_plain_route_reads_and_extends_transformed_values(env, protocol):
    nodes = env.start_nodes(2, *SMALL_ITEMS)
    writer = MultiProtocolClient(start_transform_sidecar(env, nodes, "compress", "split"), protocol)
    plain = start_transform_sidecar(env, nodes)
    reader = MultiProtocolClient(plain, protocol)
    for value in (TEXT, LARGE_VALUE, MARKER + b"!"):
        assert writer.store("set", "k", value, flags=7)
        assert get_stored_value(nodes, "k") != value
        assert reader.read("k")[:2] == reader.read("k", ttl=100)[:2] == (value, 7)
        assert plain.connect().execute("mg k s f") == b"HD s%d f7" % len(value)
        assert reader.store("append", "k", b">")
        assert reader.get("k") == writer.get("k") == value + b">"
        # A prepend rewrites the whole value, which a plain route cannot do for LARGE_VALUE.
        assert reader.store("prepend", "k", b"<") == (value != LARGE_VALUE)
        assert writer.get("k") == (b"" if value == LARGE_VALUE else b"<") + value + b">"


def test_marker_built_by_pipelined_concatenation_is_preserved(env):
    client = start_transform_sidecar(env, env.start_nodes(1)).connect()
    value = MARKER + b"\1\0rest"
    for command, parts in (("append", value), ("prepend", value[::-1])):
        requests = b"set k 0 0 0\r\n\r\n"
        for byte in parts:
            requests += b"%s k 0 0 1\r\n%c\r\nget k\r\n" % (command.encode(), byte)
        client.send(requests)
        assert client.read_line() == b"STORED"
        for size in range(1, len(value) + 1):
            assert client.read_line() == b"STORED"
            assert client.read_items()[0].value == (
                value[:size] if command == "append" else value[-size:]
            )


@pytest.mark.parametrize("transforms", ["", "compress split encrypt"])
def test_racing_appends_and_prepends_lose_no_data(env, transforms):
    nodes = env.start_nodes(1)
    sidecars = [start_transform_sidecar(env, nodes, *transforms.split()) for _ in range(2)]
    sidecars[0].connect().set("list", "", ttl=500, flags=3)

    def concatenate_entries(number):
        client = sidecars[number % 2].connect()
        command = "append" if number < 4 else "prepend"
        return {client.store(command, "list", f"{number}.{n},") for n in range(25)}

    assert run_in_parallel(concatenate_entries, range(12)) == [{b"STORED"}] * 12
    item = sidecars[1].connect().gets("list")
    entries = item.value.split(b",")[:-1]
    assert len(entries) == len(set(entries)) == 300
    assert item.flags == 3 and 400 < nodes[0].get_ttl("list") <= 510


def test_value_is_compressed_only_if_it_shrinks(env):
    nodes = env.start_nodes(1)
    client = start_transform_sidecar(env, nodes, compress={"min_size": "200B"}).connect()
    for value in (b"x" * 199, make_random_bytes(5000), b"", b"41"):
        client.set("k", value)
        assert get_stored_value(nodes, "k") == value
    assert client.execute("incr k 1") == b"42"
    for value in (b"x" * 200, TEXT * 500):
        assert client.set("k", value) == b"STORED"
        assert len(get_stored_value(nodes, "k")) < len(value) / 3
        assert client.get("k") == value
    assert b"non-numeric" in client.execute("incr k 1")


def test_corrupt_envelopes_miss_and_can_be_refilled_by_add(env):
    nodes = env.start_nodes(1)
    sidecar = start_transform_sidecar(env, nodes, "compress")
    client, node = sidecar.connect(), nodes[0].connect()
    client.set("k", TEXT)
    valid_envelope = get_stored_value(nodes, "k")
    corrupt_envelopes = [valid_envelope[:size] for size in range(16, len(valid_envelope))]
    corrupt_envelopes += [
        valid_envelope[:16] + b"\2" + valid_envelope[17:],
        valid_envelope[:17] + b"\x09" + valid_envelope[18:],
    ]
    corrupt_envelopes += [
        valid_envelope[:18] + struct.pack(">I", size) + valid_envelope[22:]
        for size in (0, 6399, 2**32 - 1)
    ]
    corrupt_envelopes += [MARKER + b"\1\4" + struct.pack(">II16xI", 2**20, 20, 0)]
    for value in corrupt_envelopes:
        node.set("k", value)
        assert client.get_many(["k", "k"]) == {}, value
        assert client.add("k", "new") == b"STORED"


def test_decompression_stays_within_the_memory_limit(env):
    nodes = env.start_nodes(1)
    assert (
        start_transform_sidecar(env, nodes, "compress").connect().set("k", bytes(30 * MIB))
        == b"STORED"
    )
    small = start_transform_sidecar(env, nodes, top_level_settings={"memory_limit": "4MiB"})
    assert small.connect().execute("get k").startswith(b"SERVER_ERROR out of memory")
    assert SANITIZED or small.get_peak_memory() < 25 * MIB


@pytest.mark.parametrize("transforms", ["split", "compress split encrypt"])
def test_maximum_value_fits_default_memory_limit(env, transforms):
    sidecar = start_transform_sidecar(env, env.start_nodes(2, "-m", "128"), *transforms.split())
    client, value = sidecar.connect(), make_random_bytes(32 * MIB)
    assert client.set("k", value) == b"STORED"
    assert [item.value == value for item in client.get_items(["k", "k"])] == [True, True]
    assert client.execute("mg k s") == b"HD s%d" % len(value)
    assert SANITIZED or sidecar.get_peak_memory() < 80 * MIB


@pytest.mark.parametrize("transforms", ["", "encrypt"])
def test_every_size_near_the_item_limit_is_stored(env, transforms):
    nodes = env.start_nodes(1, *SMALL_ITEMS) + env.start_nodes(1)
    client = start_transform_sidecar(env, nodes, "split", *transforms.split(), copies=2).connect()
    for size in range(32_200, 32_800, 7):
        key = str(size).ljust(250, "k")
        assert client.set(key, LARGE_VALUE[:size], flags=1) == b"STORED"
        assert client.get(key) == LARGE_VALUE[:size]


def test_first_write_waits_for_node_item_limit(env):
    node = env.start_node(*SMALL_ITEMS)
    node.pause()
    routes = [{"prefix": "", "split": True}]
    client = env.start_sidecar(make_config([node], timeout="20s", routes=routes)).connect()
    client.send(b"add k 0 0 %d\r\n%s\r\n" % (len(LARGE_VALUE), LARGE_VALUE))
    time.sleep(0.1)  # Lets the sidecar read it.
    node.resume()
    assert client.read_line() == b"STORED"
    assert client.get("k") == LARGE_VALUE


def test_values_over_max_size_are_rejected_as_by_memcached(env):
    client = start_transform_sidecar(
        env, env.start_nodes(1, *SMALL_ITEMS), split={"max_size": "100kB"}
    ).connect()
    too_large = b"SERVER_ERROR object too large for cache"
    assert client.set("k", LARGE_VALUE[:100_000]) == b"STORED"
    assert client.store("append", "k", "x") == too_large
    assert client.execute("ms k 1 MP", "x") == too_large
    assert client.store("replace", "k", LARGE_VALUE) == too_large
    assert client.get("k") == LARGE_VALUE[:100_000]
    assert client.set("k", LARGE_VALUE[:100_001]) == too_large
    assert client.get("k") is None


def test_racing_writers_never_mix_chunks(env):
    nodes = env.start_nodes(3, *SMALL_ITEMS)
    sidecars = [start_transform_sidecar(env, nodes, "split") for _ in range(2)]
    values = [bytes([number]) * (100_000 + number) for number in range(2)]
    first, second, reader = (sidecars[index].connect() for index in (0, 1, 0))
    with run_in_background(lambda: first.set("k", values[0])):
        with run_in_background(lambda: second.set("k", values[1])):
            assert all(reader.get("k") in values for _ in range(150))


@pytest.mark.parametrize("transforms", ["", "encrypt"])
def test_missing_chunk_is_a_miss(env, transforms):
    nodes = env.start_nodes(2, *SMALL_ITEMS)
    client = start_transform_sidecar(env, nodes, "split", *transforms.split()).connect()
    for index, line, miss_reply in ((0, "get k", b"END"), (-1, "touch k 9", b"NOT_FOUND")):
        assert client.add("k", LARGE_VALUE) == b"STORED"
        chunk_key = get_chunk_keys(get_stored_value(nodes, "k"), "k")[index]
        find_nodes_with_key(nodes, chunk_key)[0].connect().delete(chunk_key)
        assert client.execute(line) == miss_reply


@pytest.mark.parametrize("protocol", MultiProtocolClient.PROTOCOLS)
def test_chunk_ttls_follow_value_ttl(env, protocol):
    nodes = env.start_nodes(2, *SMALL_ITEMS)
    client = MultiProtocolClient(start_transform_sidecar(env, nodes, "split"), protocol)

    def write_large_value():
        assert client.store("set", "k", LARGE_VALUE, ttl=100)
        return get_chunk_keys(get_stored_value(nodes, "k"), "k")

    chunk_keys = write_large_value()
    assert all(95 < ttl <= 105 for ttl in get_ttls(nodes, chunk_keys))
    assert client.touch("k", 0)
    assert set(get_ttls(nodes, chunk_keys)) == {-1}
    assert client.read("k", ttl=1000)[0] == LARGE_VALUE
    assert all(995 < ttl <= 1005 for ttl in get_ttls(nodes, chunk_keys))

    assert not client.store("add", "k", LARGE_VALUE)
    write_large_value()
    assert client.store("append", "k", b"x")
    assert client.store("set", "k", b"small")
    write_large_value()
    assert client.delete("k")
    remaining_ttls = [
        node.get_ttl(key) for node in nodes for key in list_stored_keys(node) if key.endswith("p0")
    ]
    assert len(remaining_ttls) > len(chunk_keys) and all(
        ttl is None or 0 <= ttl <= 5 for ttl in remaining_ttls
    )


def test_failed_chunk_write_leaves_no_old_value(env):
    nodes = env.start_nodes(2, *SMALL_ITEMS)
    client = start_transform_sidecar(env, nodes, "split").connect()
    client.set("k", "old")
    next(node for node in nodes if node.get("k") is None).kill()
    assert client.set("k", make_random_bytes(MIB)).startswith(b"SERVER_ERROR")
    assert client.get("k") is None


@pytest.mark.parametrize("fallback", ["copies", "gutter"])
def test_transformed_values_are_served_after_node_failure(env, fallback):
    nodes = env.start_nodes(2, *SMALL_ITEMS)
    settings = make_config(nodes, routes=[{"prefix": "", "pool": "main", "stampede": False}])
    route = {"prefix": "v:", "pool": "main", "split": True}
    settings["routes"].append(route | {"encrypt": {"key_files": [write_key_file(env)]}})
    if fallback == "copies":
        settings["routes"][1]["copies"] = 2
    else:
        settings["pools"]["spare"] = make_config(env.start_nodes(1))["pools"]["main"]
        settings["pools"]["main"]["gutter"] = "spare"
    client = env.start_sidecar(settings).connect()
    client.set("v:k", LARGE_VALUE)
    client.set_many({f"k{n}": "x" for n in range(20)})
    dead_node = find_nodes_with_key(nodes, "v:k")[0]
    probe_key = next(key for key in list_stored_keys(dead_node) if key.startswith("k"))
    dead_node.kill()
    wait_until_down(client, probe_key)
    assert client.get("v:k") == (LARGE_VALUE if fallback == "copies" else None)
    assert client.set("v:k", LARGE_VALUE[::-1]) == b"STORED"
    assert client.get("v:k") == LARGE_VALUE[::-1]


def test_node_cannot_read_modify_or_swap_encrypted_values(env):
    nodes = env.start_nodes(1)
    sidecar = start_transform_sidecar(env, nodes, "encrypt", stampede=False)
    client, node = sidecar.connect(), nodes[0].connect()
    client.set("k", "a secret", flags=5)
    valid_envelope = get_stored_value(nodes, "k")
    client.set("k", "a secret", flags=5)
    assert (
        b"secret" not in valid_envelope
        and get_stored_value(nodes, "k")[26:50] != valid_envelope[26:50]
    )

    forged = [
        ("other", valid_envelope, 5),
        ("k", valid_envelope, 6),
        ("k", valid_envelope + b"x", 5),
        ("k", valid_envelope[:-1], 5),
    ]
    forged += [("k", plain, 5) for plain in (b"", b"plain", MARKER + b"\1\0plain")]
    for offset in range(len(valid_envelope)):
        forged.append(
            (
                "k",
                valid_envelope[:offset]
                + bytes([valid_envelope[offset] ^ 1])
                + valid_envelope[offset + 1 :],
                5,
            )
        )
    for key, value, flags in forged:
        for line, miss_reply in (
            ("get {}", b"END"),
            ("mg {} f", b"EN"),
            ("touch {} 9", b"NOT_FOUND"),
        ):
            node.set(key, value, flags=flags)
            assert client.execute(line.format(key)) == miss_reply, value
    node.set("k", valid_envelope, flags=5)
    assert client.get("k") == b"a secret"
    assert start_transform_sidecar(env, nodes).connect().get("k") is None


def test_encrypted_route_rejects_arithmetic_and_allows_leases(env):
    nodes = env.start_nodes(1)
    sidecar = start_transform_sidecar(env, nodes, "encrypt")
    client = sidecar.connect()
    client.set("n", "1")
    for line in ("incr n 1", "decr n 1", "ma fresh N0"):
        assert (
            client.execute(line) == b"CLIENT_ERROR cannot increment or decrement an encrypted value"
        )
    reply = sidecar.connect().execute_binary(Op.INCR, "n", extras=struct.pack(">QQI", 1, 0, 0))
    assert reply.status != 0 and b"encrypted" in reply.value
    assert [client.execute_meta("mg lease v N30")[0] for _ in range(2)] == [b"VA 0 W", b"VA 0 Z"]
    assert client.set("n", make_random_bytes(2 * MIB)) == b"SERVER_ERROR object too large for cache"
    assert list_stored_keys(nodes[0]) == ["lease"]


def test_encryption_keys_rotate_by_reload(env):
    nodes = env.start_nodes(1)
    old_key_file, new_key_file = write_key_file(env), write_key_file(env, bytes(range(1, 33)))
    sidecar = start_transform_sidecar(env, nodes, encrypt={"key_files": [old_key_file]})
    new_key_client = start_transform_sidecar(
        env, nodes, encrypt={"key_files": [new_key_file]}, stampede=False
    ).connect()
    client = sidecar.connect()
    client.set("before", "1")
    text = sidecar.config_path.read_text()
    sidecar.config_path.write_text(
        text.replace(f"- {old_key_file}", f"- {new_key_file}\n    - {old_key_file}")
    )
    wait_until(lambda: client.set("after", "2") and new_key_client.get("after") == b"2")
    assert client.get_many(["before", "after"]) == {"before": b"1", "after": b"2"}
    assert new_key_client.get("before") is None


@pytest.mark.parametrize(
    "global_settings, route, message",
    [
        ("", "encrypt: {key_files: [absent]}", "key_files[0]: cannot read the file"),
        ("", "encrypt: {key_files: [short]}", "must hold 32 bytes as base64"),
        ("", "encrypt: {key_files: []}", "needs at least one file"),
        ("", "encrypt: on", "needs keys"),
        ("", "compress: {min_size: 8B}", "min_size"),
        ("workers: 2", "split: on", "needs a memory_limit of at least 128MiB"),
    ],
)
def test_check_reports_invalid_transform_settings(tmp_path, global_settings, route, message):
    (tmp_path / "short").write_text("c2VjcmV0\n")
    pools = "pools: {main: {nodes: [127.0.0.1:1]}}"
    text = f"{global_settings}\n{pools}\nroutes: [{{prefix: a, {route}}}]\n"
    (tmp_path / "c.yaml").write_text(text)
    result = subprocess.run(
        [BINARY, "check", "c.yaml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and result.stderr.startswith("c.yaml:3:")
    assert message in result.stderr and "c2VjcmV0" not in result.stderr


@pytest.mark.parametrize("transforms", ["encrypt", "compress split encrypt"])
def test_concurrent_stores_wait_for_memory_to_encode(env, transforms):
    sidecar = start_transform_sidecar(
        env,
        env.start_nodes(1, "-m", "256"),
        *transforms.split(),
        top_level_settings={"memory_limit": "64MiB"},
    )
    value = make_random_bytes(1_000_000)
    clients = [sidecar.connect(timeout=60) for _ in range(100)]
    replies = run_in_parallel(lambda index: clients[index].set(f"k{index}", value), range(100))
    assert set(replies) == {b"STORED"}
    assert clients[0].get("k99") == value
