"""The same bytes go to plain memcached and to the sidecar, and the replies must match.

MCSIDECAR_SEEDS=N runs N seeds instead of 3.
"""

import os
import random
import re
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import pytest
from support import Op, encode_packet, make_config
from support.command_generator import LONG_KEY, MALFORMED, SHARED_KEYS, CommandGenerator

SEEDS = range(int(os.environ.get("MCSIDECAR_SEEDS", 3)))
BATCH_COUNT = 90
TTL_TOLERANCE = 5


class Reply(NamedTuple):
    """`head` and `value` must be equal on both servers; `cas` and `ttl` may differ."""

    head: object
    value: bytes = b""
    cas: int | None = None
    ttl: int | None = None


def summarize_value(value):
    """Strips a counter's padding, and replaces a long value with its length and CRC."""
    if re.fullmatch(rb"\d+ +", value):
        return value.rstrip()
    return value if len(value) < 60 else b"%d bytes, crc %d" % (len(value), zlib.crc32(value))


def read_text_reply(client):
    code, *fields = client.read_line().split(b" ")
    if code == b"VALUE":
        key, flags, size, *cas = fields
        value = summarize_value(client.read_block(int(size)))
        return Reply((code, key, flags), value, int(cas[0]) if cas else None)
    if code not in (b"VA", b"HD", b"NS", b"EX", b"NF"):
        return Reply((code, *fields))
    value = summarize_value(client.read_block(int(fields.pop(0)))) if code == b"VA" else b""
    numbers = {field[:1]: int(field[1:]) for field in fields if re.fullmatch(rb"[ct]\d+", field)}
    fields = [re.sub(rb"^([ct])\d+$", rb"\1", field) for field in fields]
    return Reply((code, *fields), value, numbers.get(b"c"), numbers.get(b"t"))


def read_binary_reply(client):
    reply = client.read_packet()
    head = (reply.opcode, reply.key, reply.status, reply.opaque, reply.extras)
    return Reply(head, summarize_value(reply.value), reply.cas)


def send_in_fragments(client, data, seed):
    rng = random.Random(seed)
    count = rng.choice([0, 3, 20])
    # Half of the offsets are in the first 600 bytes; otherwise most would be inside large values.
    offsets = [rng.randrange(min(len(data), rng.choice([600, 1 << 30]))) for _ in range(count)]
    offsets = sorted({0, len(data), *offsets})
    for start, end in zip(offsets, offsets[1:]):
        client.send(data[start:end])
        time.sleep(0.0001)  # Lets the server read this fragment separately.


class ServerUnderTest:
    """One server, with a text connection, a binary connection and its own command generator."""

    def __init__(self, server, seed):
        self.text, self.binary = server.connect(), server.connect()
        self.generator = CommandGenerator(seed)
        self.commands = []

    def run_batch(self):
        """Pipelines some commands, then reads every key, and returns all the replies."""
        generator = self.generator
        factories = generator.pick(
            [
                [generator.make_text_command],
                [generator.make_meta_command],
                [generator.make_text_command, generator.make_meta_command],
                [generator.make_binary_command],
            ]
        )
        self.commands = [generator.pick(factories)() for _ in range(generator.pick([1, 10, 40]))]
        if factories == [generator.make_binary_command]:
            client, read, last_reply_type = self.binary, read_binary_reply, Op.VERSION
            trailer = b"".join(encode_packet(Op.GETKQ, key) for key in SHARED_KEYS) + encode_packet(
                Op.VERSION
            )
        else:
            client, read, last_reply_type = self.text, read_text_reply, b"VERSION"
            trailer = b"gets %s\r\nversion\r\n" % b" ".join(SHARED_KEYS)

        replies = []
        with ThreadPoolExecutor(1) as sender:
            data = b"".join(self.commands) + trailer
            sent = sender.submit(send_in_fragments, client, data, generator.random.random())
            while (reply := read(client)).head[0] != last_reply_type:
                replies.append(reply)
                if reply.cas and reply.head[0] in (b"VALUE", Op.GETKQ):
                    generator.cas_values[reply.head[1]].append(reply.cas)
            sent.result()
        return replies


def replies_match(expected, actual, cas_mapping):
    """`cas_mapping` maps each of memcached's CAS values to the sidecar's, and is updated."""
    if not expected or not actual or expected[:2] != actual[:2]:
        return False
    if expected.ttl is not None and abs(expected.ttl - actual.ttl) > TTL_TOLERANCE:
        return False
    if not expected.cas or not actual.cas:
        return expected.cas == actual.cas
    return cas_mapping.setdefault(expected.cas, actual.cas) == actual.cas


def start_servers(env, copies=1):
    reference, *nodes = env.start_nodes(4, "-m", "512")
    return reference, env.start_sidecar(
        make_config(nodes, routes=[{"prefix": "", "copies": copies}])
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("copies", [1, 3])
def test_random_commands_match_memcached(env, copies, seed):
    reference, sidecar = (ServerUnderTest(server, seed) for server in start_servers(env, copies))
    cas_mapping = {}
    for batch in range(BATCH_COUNT):
        pairs = list(zip_longest(reference.run_batch(), sidecar.run_batch()))
        for index, (expected, actual) in enumerate(pairs):
            if not replies_match(expected, actual, cas_mapping):
                sent = [re.sub(rb"(?s)(.{110}).+(.{50})", rb"\1...\2", c) for c in sidecar.commands]
                print("Sent:", *sent, "Matched:", *(pair[0] for pair in pairs[:index]), sep="\n")
                pytest.fail(f"batch {batch}:\nmemcached: {expected}\n  sidecar: {actual}")
    assert len(cas_mapping) > 50


def send_and_read_to_end(server, data):
    """Sends `data` on a new connection, half-closes it, and returns all bytes received."""
    with server.connect() as client:
        client.send(data)
        with suppress(OSError):  # The server may have closed already.
            client.half_close()
        response = b""
        with suppress(ConnectionResetError):
            while received := client.socket.recv(1 << 16):
                response += received
        return response


def replace_header_field(request, offset, layout, value):
    request = bytearray(request)
    struct.pack_into(layout, request, offset, value)
    return bytes(request)


TEXT_EDGE_CASES = [
    *MALFORMED,
    b"get " + LONG_KEY,
    b"gets k0 %s k1" % LONG_KEY,
    b"gat 100 " + LONG_KEY,
    b"gat 100",
    b"gat -1 k0\r\nget k0",
    b"   get   k0  ",
    b"get k0\0 k1",
    b"gat 100" + b" k0" * 1500,
    b"set k0 0 0 1\nv\r\nget k0",
    b"set k0 0 2678400 0\r\n\r\nadd k0 0 2678400 0\r\n",
    b"mg k0 h\r\nmg k0 h",
    b"mg fresh t N0 v\r\nmg fresh v\r\nms fresh 1\r\nv\r\nmg fresh v",
    b"ma fresh N0 J5 v\r\nma fresh T0 t v",
    b"md k0 I\r\nmg k0 v\r\nmg k0 v",
    b"mg azA= b v",
    b"mg azA b v",
    b"flush_all -1",
    b"flush_all 0 noreply",
    b"get k0\r\nquit",
    b"quit now",
    b"GET / HTTP/1.1",
]
BINARY_EDGE_CASES = [
    encode_packet(Op.GET),
    encode_packet(Op.GET, LONG_KEY),
    encode_packet(Op.GET, "k0", "value"),
    encode_packet(Op.GET, "k0", extras=b"1234"),
    encode_packet(Op.SET, "k0", "no extras"),
    encode_packet(Op.APPEND, "k0", "v", extras=b"1234"),
    encode_packet(Op.INCR, "k0", extras=b"1234"),
    encode_packet(Op.DELETE, "k0", extras=b"1234"),
    encode_packet(Op.TOUCH, "k0"),
    encode_packet(Op.NOOP, "k0"),
    encode_packet(Op.STAT, "bogus"),
    encode_packet(Op.FLUSH, extras=bytes(4)),
    encode_packet(Op.QUIT),
    encode_packet(Op.QUITQ),
    encode_packet(0x1B, value=bytes(4)),
    encode_packet(0x21, "PLAIN", "\0user\0password"),
    encode_packet(0x7F, value="value"),
    encode_packet(Op.NOOP) + b"version\r\n" * 3,
    replace_header_field(encode_packet(Op.GET, "k0"), 8, ">I", 1),
]


def test_edge_cases_match_memcached(env):
    servers = start_servers(env)
    cases = [case + b"\r\nget k0\r\nmn\r\n" for case in TEXT_EDGE_CASES]
    cases += [case + encode_packet(Op.NOOP) for case in BINARY_EDGE_CASES]
    cases += [b"get k0\r\nset k0 0 0 5\r\nva", b"get k0\r\nget k", encode_packet(Op.NOOP)[:20]]
    differences = []
    for case in cases:
        for server in servers:
            send_and_read_to_end(
                server, b"flush_all\r\nset k0 3 0 3\r\nold\r\nset n0 0 0 1\r\n5\r\n"
            )
        expected, actual = (send_and_read_to_end(server, case) for server in servers)
        if expected != actual:
            differences.append(f"{case[:80]}\n  memcached: {expected[:200]}\n  got: {actual[:200]}")
    assert not differences, "\n".join(differences)
