"""Concurrent multigets whose replies together exceed `memory_limit` return every value.

Memory pressure may slow a client down. It must not cause a miss, an error or a closed connection.
"""

import random
import socket
import threading
from contextlib import suppress

import pytest
from support import Op, encode_packet, make_config, run_in_parallel
from support.values import make_random_bytes

for_each_key_layout = pytest.mark.parametrize("layout", ["distinct", "overlapping", "shared"])


class Dataset:
    """Each value is a different slice of one buffer, so a large dataset uses little memory."""

    def __init__(self, key_count, value_size, compressible=False):
        self.offsets = {b"key:%d" % index: index for index in range(key_count)}
        self.keys = list(self.offsets)
        self.value_size = value_size
        random_bytes = make_random_bytes(key_count + value_size)
        self.buffer = random_bytes.hex().encode() if compressible else random_bytes

    def store_values(self, client):
        for key, offset in self.offsets.items():
            assert client.set(key, self.buffer[offset : offset + self.value_size]) == b"STORED"

    def assert_value(self, key, value):
        is_correct = len(value) == self.value_size and self.buffer.startswith(
            value, self.offsets[key]
        )
        assert is_correct, f"wrong value of {len(value)} bytes for {key}"


class TextGet:
    command = b"get"

    def encode_request(self, keys):
        return b" ".join([self.command, *keys]) + b"\r\n"

    def assert_reply(self, client, keys, dataset):
        for key in keys:
            assert client.read_line() == b"VALUE %s 0 %d" % (key, dataset.value_size)
            dataset.assert_value(key, client.read_block(dataset.value_size))
        assert client.read_line() == b"END"
        assert client.execute("mn") == b"MN"


class TextGat(TextGet):
    command = b"gat 1000"


class MetaGet:
    def encode_request(self, keys):
        return b"".join(b"mg %s v k q\r\n" % key for key in keys) + b"mn\r\n"

    def assert_reply(self, client, keys, dataset):
        for key in keys:
            assert client.read_line() == b"VA %d k%s" % (dataset.value_size, key)
            dataset.assert_value(key, client.read_block(dataset.value_size))
        assert client.read_line() == b"MN"
        assert client.execute("mn") == b"MN"


class BinaryGet:
    def encode_request(self, keys):
        return b"".join(encode_packet(Op.GETKQ, key) for key in keys) + encode_packet(Op.NOOP)

    def assert_reply(self, client, keys, dataset):
        for key in keys:
            reply = client.read_packet()
            assert (reply.opcode, reply.status, reply.key) == (Op.GETKQ, 0, key)
            dataset.assert_value(key, reply.value)
        assert client.read_packet().opcode == Op.NOOP
        assert client.execute_binary(Op.NOOP).status == 0


def assert_every_client_reads_every_value(
    env, multiget, *, client_count, key_count, value_size, layout, compressible=False, **settings
):
    """Each client reads `key_count` keys in one multiget.

    `layout` gives each client its own keys ("distinct"), a random sample of a dataset that is ten
    times smaller than the sum of the multigets ("overlapping"), or the same keys ("shared").
    """
    nodes = env.start_nodes(3, "-m", "1024")
    sidecar = env.start_sidecar(make_config(nodes, **settings))
    key_set_count = {"distinct": client_count, "overlapping": client_count // 10, "shared": 1}[
        layout
    ]
    dataset = Dataset(key_count * key_set_count, value_size, compressible)
    dataset.store_values(sidecar.connect())
    clients = [sidecar.connect(timeout=60) for _ in range(client_count)]
    errors = []
    # The sidecar resumes once every request is sent, so that all multigets are in flight together.
    requests_sent = threading.Barrier(client_count, action=sidecar.resume, timeout=60)
    sidecar.pause()

    def run_client(index):
        if layout == "overlapping":
            keys = random.Random(index).sample(dataset.keys, key_count)
        else:
            keys = dataset.keys[index % key_set_count :: key_set_count]
        clients[index].send(multiget.encode_request(keys))
        requests_sent.wait()
        try:
            multiget.assert_reply(clients[index], keys, dataset)
        except (AssertionError, OSError) as error:
            errors.append(error)
            for client in clients:  # Ends the other reads, so that the test fails promptly.
                with suppress(OSError):
                    client.socket.shutdown(socket.SHUT_RDWR)

    run_in_parallel(run_client, range(client_count))
    if errors:
        raise errors[0]
    stats = sidecar.get_stats()
    assert (stats["get_misses"], stats["shed_connections"], stats["proxy_conn_errors"]) == (0, 0, 0)


@for_each_key_layout
@pytest.mark.parametrize(
    "client_count, key_count, value_size", [(100, 10, 1_000_000), (200, 50, 100_000)]
)
def test_large_multigets_return_every_value(env, client_count, key_count, value_size, layout):
    assert_every_client_reads_every_value(
        env,
        TextGet(),
        client_count=client_count,
        key_count=key_count,
        value_size=value_size,
        layout=layout,
    )


@for_each_key_layout
@pytest.mark.parametrize("multiget_type", [MetaGet, BinaryGet, TextGat])
def test_every_read_command_returns_every_value(env, multiget_type, layout):
    assert_every_client_reads_every_value(
        env,
        multiget_type(),
        client_count=40,
        key_count=10,
        value_size=500_000,
        layout=layout,
        memory_limit="8MiB",
    )


@for_each_key_layout
def test_multigets_of_compressed_and_split_values_return_every_value(env, layout):
    # A value compresses to about half of its size, which is still above the nodes' item limit.
    assert_every_client_reads_every_value(
        env,
        TextGet(),
        client_count=32,
        key_count=3,
        value_size=2_500_000,
        layout=layout,
        compressible=True,
        memory_limit="8MiB",
        routes=[{"prefix": "", "compress": True, "split": {"max_size": "4MiB"}}],
    )


@pytest.mark.parametrize(
    "setup, flags, expected_header",
    [
        (b"md %s I", b"v", b"VA 1000000 X W"),
        (b"touch %s 100", b"v R500", b"VA 1000000 W"),
        (b"touch %s 100", b"v h", b"VA 1000000 h1"),
        (b"touch %s 100", b"v T-1", b"VA 1000000"),
        (b"touch %s 100", b"s T-1", b"HD s1000000"),
    ],
)
def test_memory_pressure_does_not_change_fetches_with_effects(env, setup, flags, expected_header):
    client = env.start_sidecar(make_config(env.start_nodes(1), memory_limit="4MiB")).connect()
    dataset = Dataset(20, 1_000_000)
    dataset.store_values(client)
    for key in dataset.keys:
        assert client.execute((setup % key).decode()) in (b"HD", b"TOUCHED")
    client.send(b"".join(b"mg %s %s\r\n" % (key, flags) for key in dataset.keys))
    for key in dataset.keys:
        assert client.read_line() == expected_header
        if expected_header.startswith(b"VA"):
            dataset.assert_value(key, client.read_block(dataset.value_size))
