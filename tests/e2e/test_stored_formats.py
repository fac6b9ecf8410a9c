"""The formats in docs/stored-formats.md. Nodes store them, so add cases but never change one."""

import re
import struct
import time

import pytest
from support import find_nodes_with_key, make_config, make_pool, wait_until
from support.cluster_helpers import wait_until_down
from support.values import (
    MARKER,
    decode_envelope,
    derive_xaes_cipher,
    get_chunk_keys,
    list_stored_keys,
    make_random_bytes,
    write_key_file,
)

SENTENCE = b"golden " * 20
ESCAPED = "0100 f56d63739e1bd487a60ce3b992fa8dc1 21"
COMPRESSED = "0101 0000008c 00000017 28b52ffd208c75000038676f6c64656e2001000251c508"
ENCRYPTED = (
    "0102 00000006 0000002e e946bda241b1dd53446198aaf64e7d4c73fbdebeca855d76"
    "8e383de8918e 58f4f97d5834dda0eb6aab29cb13721f"
)
BOTH = (
    "0103 0000008c 0000003f 601851f31df1da34f4db3c74adb02eb6fe4da1ca10c8adc8"
    "8c48b3d21db0f558b73b9504bcbf2be1282189365c118a d3ebb736e34bcb229e7ed76422200554"
)
SPLIT = "0104 0000018c 00000014 00112233445566778899aabbccddeeff 00000100"


def make_envelope(text):
    return MARKER + bytes.fromhex(text)


def connect_to_route(env, nodes, **route):
    return env.start_sidecar(make_config(nodes, routes=[{"prefix": "", **route}])).connect()


def test_envelopes_are_read(env):
    node = env.start_node()
    direct, plain_client = node.connect(), connect_to_route(env, [node])
    encrypting_client = connect_to_route(env, [node], encrypt={"key_files": [write_key_file(env)]})
    direct.set("00112233445566778899aabbccddeeff.0~mcs~p0", b"a" * 256)
    direct.set("00112233445566778899aabbccddeeff.1~mcs~p0", make_envelope(COMPRESSED))
    for client, key, text, value in [
        (plain_client, "k", ESCAPED, MARKER + b"!"),
        (plain_client, "k", COMPRESSED, SENTENCE),
        (plain_client, "k", COMPRESSED + "21", SENTENCE + b"!"),
        (plain_client, "k", SPLIT, b"a" * 256 + SENTENCE),
        (encrypting_client, "e", ENCRYPTED, b"golden"),
        (encrypting_client, "b", BOTH, SENTENCE),
    ]:
        direct.set(key, make_envelope(text), flags=7)
        assert client.gets(key)[1:3] == (value, 7)


# The two keys take different branches of the key derivation.
@pytest.mark.parametrize(
    "byte, associated_data, expected_hex",
    [
        (1, b"", "ce546ef63c9cc60765923609b33a9a1974e96e52daf2fcf7075e2271"),
        (3, b"c2sp.org/XAES-256-GCM", "986ec1832593df5443a179437fd083bf3fdb41abd740a21f71eb769d"),
    ],
)
def test_encryption_matches_published_xaes_vectors(env, byte, associated_data, expected_hex):
    secret, nonce = bytes([byte]) * 32, b"ABCDEFGHIJKLMNOPQRSTUVWX"
    assert (
        derive_xaes_cipher(secret, nonce)
        .encrypt(nonce[12:], b"XAES-256-GCM", associated_data)
        .hex()
        == expected_hex
    )
    node = env.start_node()
    connect_to_route(env, [node], encrypt={"key_files": [write_key_file(env, secret)]}).set(
        "k", "golden", flags=7
    )
    assert decode_envelope(node.get("k"), "k", 7, secret) == (2, 6, b"golden")


def test_envelopes_are_written(env):
    node = env.start_node()
    client = connect_to_route(env, [node], compress={"min_size": "64B"}, split=True)
    client.set("k", MARKER + b"!")
    assert node.get("k") == make_envelope(ESCAPED)
    client.set("k", SENTENCE)
    assert decode_envelope(node.get("k"), "k") == (1, len(SENTENCE), SENTENCE)
    value = make_random_bytes(1_500_000)
    client.set("k", value)
    assert b"".join(node.get(key) for key in get_chunk_keys(node.get("k"), "k")) == value


def test_namespace_versions(env):
    node = env.start_node()
    client = connect_to_route(env, [node], namespace={"segments": [1, 3]})
    node.connect().set("user::1~mcs~n0", "0123456789abcdef")
    client.set("user:info:1", "short")
    client.set(f"user:{'k' * 230}:1", "long")
    assert node.get("user:info:1~0123456789abcdef~mcs~v0") == b"short"
    shortened = f"user:{'k' * 59}2223cd2ce0ddbeabfa9a95a5fcd97911~0123456789abcdef~mcs~V0"
    assert node.get(shortened) == b"long"
    client.set("user:info:2", "new")
    assert re.fullmatch(b"[0-9a-f]{16}", node.get("user::2~mcs~n0"))
    assert node.get_ttl("user::2~mcs~n0") == -1


def test_aliases_and_replicas(env):
    nodes = env.start_nodes(2)
    client = connect_to_route(env, nodes, copies=2)
    for key in ("k", "k~mcs~c1", "k" * 243 + "~mcs~c1"):
        client.set(key, "golden", flags=7)
    primaries = ["k", "k~mcs~c1~mcs~a0", "k" * 64 + "dece24909bb89dac5f8155c1807d6476~mcs~A0"]
    items = [item for node in nodes for item in node.connect().get_items(list_stored_keys(node))]
    assert {item[:3] for item in items} == {
        ((key + suffix).encode(), b"golden", 7) for key in primaries for suffix in ("", "~mcs~c1")
    }


def test_leases_and_fences(env):
    node = env.start_node()
    stampede = {"max_wait": "10s", "serve_stale": "30s", "reject_stale_fills": True}
    client = connect_to_route(env, [node], stampede=stampede)
    assert client.get("k") is None
    assert node.get("k~mcs~l0") == b"" and node.get("k~mcs~f0").isdigit()
    node.connect().set("old", "stale already", ttl=20)
    assert client.get("old") is None
    cas_value = node.connect().gets("old").cas
    assert any(re.fullmatch(rf"\d+:{cas_value}~mcs~lr", key) for key in list_stored_keys(node))


def test_gutter_values(env):
    dead_node, gutter_node = env.start_nodes(2)
    pools = {"main": make_pool([dead_node], gutter="spare"), "spare": make_pool([gutter_node])}
    routes = [{"prefix": "", "pool": "main", "stampede": False}]
    client = env.start_sidecar({"pools": pools, "routes": routes}).connect()
    dead_node.kill()
    wait_until_down(client, "k")
    before = int(time.time() * 1000)
    assert client.set("k", "golden") == b"STORED"
    value = wait_until(lambda: find_nodes_with_key([gutter_node], "k~mcs~g0"))[0].get("k~mcs~g0")
    assert value[8:] == b"golden"
    assert before - 1000 <= struct.unpack(">Q", value[:8])[0] <= time.time() * 1000
    gutter_node.connect().set("j~mcs~g0", bytes.fromhex("000003bb2cc3d800") + b"from 2100", flags=7)
    assert client.gets("j")[1:3] == (b"from 2100", 7)


def test_membership_record(env):
    old_node, new_node = env.start_node(family="unix"), env.start_node()
    old_node.connect().set("k", "carried")
    new_node.connect().set("k", "left over")
    new_node.connect().set("main:1700000090000~mcs~hf", "")
    members = (
        f"node\t\t0\t1\t\t\t{old_node.address.removeprefix('unix:')}\n",
        f"node\t127.0.0.1\t{new_node.port}\t2\tnew\tb\t\n",
    )
    record = (
        "mcsidecar handover 1\n"
        f"step\t1600000000000\t1600000000000\t1600000000000\n{members[0]}"
        f"step\t1700000000000\t1700000090000\t4000000000000\n{members[1]}"
    ).encode()
    new_node.connect().set("main~mcs~h1", record)
    entry = {"address": new_node.address, "name": "new", "weight": 2, "zone": "b"}
    settings = {"pools": {"main": make_pool([entry], handover={"lead": "150ms"})}}
    assert env.start_sidecar(settings).connect().get("k") == b"carried"
    assert wait_until(lambda: old_node.get("main~mcs~h1")) == record
