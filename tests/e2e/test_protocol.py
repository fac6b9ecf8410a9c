"""Protocol edge cases, and the deliberate differences from memcached."""

import base64
import re
import struct

import pytest
from support import Op, encode_packet, make_config, run_in_background, wait_until
from support.cluster_helpers import find_replica_nodes, get_replica_values, populate_keys

TOO_LARGE = b"SERVER_ERROR object too large for cache"
VERSION = re.compile(rb"VERSION 1\.\d+\.\d+")


@pytest.fixture
def nodes(env):
    return env.start_nodes(3)


@pytest.fixture(params=[1, 3], ids=["plain", "copies"])
def copies(request):
    return request.param


@pytest.fixture
def sidecar(env, nodes, copies):
    return env.start_sidecar(make_config(nodes, routes=[{"prefix": "", "copies": copies}]))


# Each command, and the resulting value of a key whose value was "10".
NOREPLY_COMMANDS = [
    ("set key 0 0 1 noreply\r\n7", b"7"),
    ("add key 0 0 1 noreply\r\n7", b"10"),
    ("replace key 0 0 1 noreply\r\n7", b"7"),
    ("append key 0 0 1 noreply\r\n7", b"107"),
    ("prepend key 0 0 1 noreply\r\n7", b"710"),
    ("cas key 0 0 1 {cas} noreply\r\n7", b"7"),
    ("cas key 0 0 1 0 noreply\r\n7", b"10"),
    ("incr key 5 noreply", b"15"),
    ("decr key 0 noreply", b"10"),
    ("append key 0 0 1 noreply\r\nx\r\nincr key 1 noreply", b"10x"),
    ("touch key -1 noreply", None),
    ("delete key noreply", None),
    ("flush_all noreply", None),
    ("set key 0 0 2000000 noreply\r\n" + "x" * 2_000_000, None),
    ("add key 0 0 2000000 noreply\r\n" + "x" * 2_000_000, b"10"),
]


def test_noreply_is_silent_and_takes_effect(sidecar):
    client = sidecar.connect()
    for command, value in NOREPLY_COMMANDS:
        client.set("key", "10")
        client.send(command.format(cas=client.gets("key").cas) + "\r\n")
        assert VERSION.fullmatch(client.execute("version")), command[:40]
        assert client.get("key") == value, command[:40]


def test_noreply_takes_effect_when_client_closes_immediately(sidecar):
    client = sidecar.connect()
    for command, value in NOREPLY_COMMANDS:
        client.set("key", "10")
        with sidecar.connect() as closing_client:
            closing_client.send(
                command.format(cas=client.gets("key").cas) + "\r\nset done 0 0 0 noreply"
            )
            closing_client.send("\r\n\r\n")
        wait_until(lambda: client.delete("done") == b"DELETED")
        wait_until(lambda: client.get_many(["key", "key"]).get("key") == value)


def test_noreply_is_silent_and_version_answers_with_every_node_down(env, copies):
    nodes = env.create_nodes(3)
    sidecar = env.start_sidecar(make_config(nodes, routes=[{"prefix": "", "copies": copies}]))
    client = sidecar.connect()
    for command, _ in NOREPLY_COMMANDS:
        client.send(command.format(cas=1) + "\r\n")
        assert VERSION.fullmatch(client.execute("version")), command[:40]
    assert client.set("key", "value").startswith(b"SERVER_ERROR ")
    assert VERSION.fullmatch(b"VERSION " + sidecar.connect().execute_binary(Op.VERSION).value)


def test_oversize_set_deletes_every_replica_without_affecting_other_clients(nodes, sidecar, copies):
    writer, reader = sidecar.connect(), sidecar.connect()
    keys = populate_keys(writer, "other:", 30)

    def pipeline_reads():
        reader.send("".join(f"get {key}\r\n" for key in keys))
        assert [reader.read_items()[0][:2] for _ in keys] == [(k.encode(), b"old") for k in keys]

    with run_in_background(pipeline_reads):
        for size in (2 << 20, 2 << 20, 80 << 20):  # The last is more than memory_limit.
            assert writer.set("key", "old") == b"STORED"
            find_replica_nodes(nodes, "key", copies)
            assert writer.set("key", bytes(size)) == TOO_LARGE
            assert get_replica_values(nodes, "key") == []


def test_oversize_conditional_write_keeps_old_value(sidecar):
    client, binary = sidecar.connect(), sidecar.connect()
    client.set("lock", "held")
    value = bytes(2 << 20)
    for command in ("add", "replace", "append", "prepend"):
        assert client.store(command, "lock", value) == TOO_LARGE
    assert client.cas("lock", value, client.gets("lock").cas) == TOO_LARGE
    assert binary.execute_binary(Op.ADD, "lock", value, bytes(8)).status == 3
    assert client.get("lock") == b"held"


def test_connection_reads_its_own_pipelined_writes(sidecar):
    client, other = sidecar.connect(), sidecar.connect()
    with run_in_background(lambda: other.get_many(["key", "key"])):
        for iteration in range(100):
            quiet = " noreply" if iteration % 2 else ""
            client.send(
                f"set key 0 0 1{quiet}\r\na\r\nget key\r\nset key 0 0 1{quiet}\r\nb\r\nget key\r\n"
                f"delete key{quiet}\r\nget key\r\n"
            )
            for reply, values in ((b"STORED", [b"a"]), (b"STORED", [b"b"]), (b"DELETED", [])):
                assert quiet or client.read_line() == reply
                assert [item.value for item in client.read_items()] == values


def test_value_is_identical_in_every_protocol(sidecar):
    text, binary = sidecar.connect(), sidecar.connect()
    value, flags = bytes(range(256)) + b"\r\nEND\r\n", 0xDEADBEEF
    for write in (
        lambda key: text.set(key, value, flags=flags),
        lambda key: text.execute(f"ms {key} {len(value)} F{flags}", value),
        lambda key: binary.binary_set(key, value, flags=flags),
    ):
        text.delete("clé")
        write("clé")
        item, reply = text.gets("clé"), binary.execute_binary(Op.GET, "clé")
        assert (item.value, item.flags) == (value, flags)
        assert (reply.value, reply.extras, reply.cas) == (value, struct.pack(">I", flags), item.cas)
        assert text.execute_meta("mg clé v f c") == (b"VA 263 f%d c%d" % (flags, item.cas), value)


def test_binary_keys_may_contain_any_byte(sidecar):
    text, binary = sidecar.connect(), sidecar.connect()
    keys = [
        (b" \r\n\0" * 63)[:size] + suffix for size in (4, 185, 186, 249) for suffix in (b"a", b"b")
    ]
    for key in keys:
        assert binary.binary_set(key, key[::-1]).status == 0
    for key in keys * 3:
        reply = binary.execute_binary(Op.GETK, key)
        assert (reply.key, reply.value) == (key, key[::-1])
    for key in keys[:4]:
        assert text.execute_meta(b"mg %s b v" % base64.b64encode(key))[1] == key[::-1]


def test_quiet_binary_hits_do_not_wait_for_a_noop(sidecar):
    client = sidecar.connect()
    client.binary_set("key", "value")
    client.send(
        encode_packet(Op.GETKQ, "absent", opaque=1) + encode_packet(Op.GETKQ, "key", opaque=2)
    )
    assert client.read_packet().opaque == 2


def test_binary_expiry_after_2038_is_in_the_future(sidecar):
    client = sidecar.connect()
    assert client.binary_set("key", "value", ttl=2**31 + 5).status == 0
    assert client.execute_binary(Op.GET, "key").value == b"value"


def test_meta_debug_describes_the_item(sidecar):
    client = sidecar.connect()
    client.set("key", "value")
    assert re.match(
        rb"ME key exp=-1 la=\d+ cas=%d " % client.gets("key").cas, client.execute("me key")
    )


def test_documented_differences_from_memcached(env):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node]))
    client = sidecar.connect()
    client.send(b"set key 0 0 1\r\nv\r\nget %s\r\n" % (b"k" * 251))
    assert client.read_line() == b"STORED"
    assert client.read_line() == b"CLIENT_ERROR bad command line format"

    assert client.execute("mg a2V5 b k") == b"HD ka2V5 b"
    assert client.execute("ms a2V5 1 b", "v") == b"HD"
    assert client.execute("mg key k") == b"HD kkey"

    assert client.execute("ma counter N0 J5 q\r\nmn") == b"MN"
    assert client.get("counter") == b"5"

    binary = sidecar.connect()
    assert binary.execute_binary(0x7F, "key", "value", b"extras").status == 0x81
    assert binary.execute_binary(Op.NOOP).status == 0

    client.send(b"set key 0 0 2000000\r\n" + bytes(2_000_002))
    assert client.read_line() == b"CLIENT_ERROR bad data chunk"

    for command in ("slabs automove 1", "lru mode flat", "lru_crawler metadump all", "watch"):
        assert client.execute(command) == b"ERROR"
    assert client.execute("cache_memlimit 8") == client.execute("shutdown") == b"ERROR"
    assert node.get_stats()["limit_maxbytes"] == 64 << 20

    assert client.set("key~mcs~zz", "value") == b"STORED"
    assert (client.get("key~mcs~zz"), node.get("key~mcs~zz")) == (b"value", None)
