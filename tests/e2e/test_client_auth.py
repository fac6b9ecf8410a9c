"""Client authentication, and `allow_flush`."""

from pathlib import Path

import bmemcached
import pylibmc
import pymemcache
import pytest
from support import Op, encode_packet, make_config, wait_until
from support.client import HEADER
from support.security import (
    PASSWORD,
    USERNAME,
    CertificateAuthority,
    make_auth_config,
    start_node_with_auth,
)
from test_clients import run_program
from test_differential import send_and_read_to_end

SASL_AUTH, SASL_STEP, AUTH_ERROR = 0x21, 0x22, 0x20
ASCII_CREDENTIALS = f"{USERNAME} {PASSWORD}"
SASL_CREDENTIALS = f"\0{USERNAME}\0{PASSWORD}"


@pytest.fixture
def node(env):
    return env.start_node()


@pytest.fixture
def sidecar(env, node):
    return env.start_sidecar(make_config([node], auth=make_auth_config(env)))


def test_ascii_login_matches_memcached(env, sidecar):
    invalid_credentials = [
        f"{ASCII_CREDENTIALS}x",
        ASCII_CREDENTIALS[:-1],
        f"x{ASCII_CREDENTIALS}",
        f"{USERNAME}x {PASSWORD}",
        USERNAME,
        "",
    ]
    script = [
        *((line, None) for line in ("version", "get k", "mn", "stats", "flush_all", "set k")),
        *((f"set login 0 0 {len(body)}", body) for body in invalid_credentials),
        ("delete k", None),
        (f"set anything 1 2 {len(ASCII_CREDENTIALS)}", ASCII_CREDENTIALS),
        ("set k 0 0 1", "v"),
        ("delete anything", None),
    ]
    expected, actual = (
        [client.execute(*step) for step in script]
        for client in (start_node_with_auth(env, "ascii").connect(), sidecar.connect())
    )
    assert actual == expected
    assert actual[-3:] == [b"STORED", b"STORED", b"NOT_FOUND"]


def test_sasl_login_matches_memcached(env, sidecar):
    invalid_credentials = [
        f"{SASL_CREDENTIALS}x",
        SASL_CREDENTIALS[:-1],
        f"\0other\0{PASSWORD}",
        f"\0{USERNAME}",
        "x",
    ]
    script = [
        (Op.SASL_LIST,),
        (SASL_STEP, "PLAIN", SASL_CREDENTIALS),
        (SASL_AUTH, "CRAM-MD5", SASL_CREDENTIALS),
        *((SASL_AUTH, "PLAIN", message) for message in invalid_credentials),
        (SASL_AUTH, "PLAIN", SASL_CREDENTIALS),
        (Op.GET, "k"),
        (Op.SASL_LIST,),
    ]
    reference = start_node_with_auth(env, "sasl")
    expected, actual = (
        [client.execute_binary(*step, opaque=7) for step in script]
        for client in (reference.connect(), sidecar.connect())
    )
    assert actual == expected
    assert [reply.status for reply in actual[-4:]] == [AUTH_ERROR, 0, 1, 0]
    for request in (
        encode_packet(Op.GETQ, "k"),
        encode_packet(Op.NOOP),
        encode_packet(Op.FLUSH),
        encode_packet(Op.STAT),
    ):
        request += encode_packet(Op.SASL_LIST)
        assert send_and_read_to_end(sidecar, request) == send_and_read_to_end(reference, request)
    assert sidecar.connect().execute_binary(Op.VERSION).status == 0


def test_no_command_reaches_node_before_login(node, sidecar):
    node.connect().set("k", "kept")
    commands = b"set k 0 0 3 noreply\r\na b\r\nms k 1\r\nv\r\ndelete k\r\nflush_all\r\nget k\r\n"
    replies = send_and_read_to_end(sidecar, commands).splitlines()
    assert len(replies) == 6 and all(line.startswith(b"CLIENT_ERROR") for line in replies)
    assert node.get("k") == b"kept"


def test_fragmented_login_with_pipelined_commands_succeeds(sidecar):
    text, binary = sidecar.connect(), sidecar.connect()
    for byte in f"set a 0 0 {len(ASCII_CREDENTIALS)}\r\n{ASCII_CREDENTIALS}\r".encode():
        text.send(bytes([byte]))
    text.send("\nmn\r\n")
    assert (text.read_line(), text.read_line()) == (b"STORED", b"MN")
    for byte in encode_packet(SASL_AUTH, "PLAIN", SASL_CREDENTIALS) + encode_packet(Op.NOOP):
        binary.send(bytes([byte]))
    assert (binary.read_packet().status, binary.read_packet().status) == (0, 0)
    assert (
        sidecar.connect().set("a", f"{ASCII_CREDENTIALS}\0")
        == b"CLIENT_ERROR authentication failure"
    )


@pytest.mark.parametrize(
    "sent_bytes",
    [
        b"set k 0 0 1000000\r\n",
        b"get " + b"k " * 1100,
        b"version\r\n" * 16,
        HEADER.pack(0x80, SASL_AUTH, 5, 0, 0, 0, 1_000_000, 0, 0),
        HEADER.pack(0x80, Op.SET, 5, 8, 0, 0, 1_000_000, 0, 0),
        encode_packet(SASL_AUTH, "PLAIN", "\0a\0b") * 16,
    ],
    ids=["value", "line", "refusals", "sasl-message", "binary-value", "sasl-refusals"],
)
def test_unauthenticated_client_exceeding_limits_is_disconnected(sidecar, sent_bytes):
    client = sidecar.connect()
    client.send(sent_bytes)
    assert client.read_to_end().endswith((b"unauthenticated\r\n", b"Auth failure."))


@pytest.mark.parametrize("program", ["php logins.php", "ruby logins.rb", "node logins.js"])
def test_libraries_log_in_by_sasl(sidecar, program):
    command = [*program.split(), str(sidecar.port), USERNAME]
    assert (run_program(*command, PASSWORD), run_program(*command, "wrong")) == (
        "stored",
        "refused",
    )


def test_python_libraries_log_in(sidecar):
    cache = pylibmc.Client([sidecar.address], binary=True, username=USERNAME, password=PASSWORD)
    assert cache.set("k", b"v")
    text = pymemcache.Client(("127.0.0.1", sidecar.port), default_noreply=False, timeout=20)
    assert text.set("login", ASCII_CREDENTIALS) and text.get("k") == b"v"
    text.close()


def test_library_logs_in_over_tls(env, node):
    authority = CertificateAuthority(env)
    sidecar = env.start_sidecar(
        make_config([node], auth=make_auth_config(env), tls=authority.issue_certificate())
    )
    cache = bmemcached.Client(
        [sidecar.address], USERNAME, PASSWORD, tls_context=authority.make_client_context()
    )
    env.callback(cache.disconnect_all)
    assert cache.set("k", "v") and node.get("k") == b"v"


def test_passwords_rotate_by_reload_and_attempts_are_counted(env, node):
    users = [make_auth_config(env), make_auth_config(env, "the next one")]
    sidecar = env.start_sidecar(make_config([node], auth=users))
    existing_client = sidecar.connect()
    assert existing_client.set("login", "app guess") == b"CLIENT_ERROR authentication failure"
    assert existing_client.set("login", ASCII_CREDENTIALS) == b"STORED"
    assert sidecar.connect().set("login", "app the next one") == b"STORED"
    assert (
        existing_client.get_stats()["auth_cmds"],
        existing_client.get_stats()["auth_errors"],
    ) == (3, 1)
    Path(users[0]["password_file"]).write_text("third")
    wait_until(lambda: existing_client.get_stats()["proxy_config_reloads"])
    wait_until(lambda: sidecar.connect().set("login", "app third") == b"STORED")
    assert (
        sidecar.connect().set("login", ASCII_CREDENTIALS) == b"CLIENT_ERROR authentication failure"
    )
    assert existing_client.set("k", "v") == b"STORED"


def test_allow_flush_off_matches_memcached(env, node):
    sidecar, reference = env.start_sidecar(make_config([node], allow_flush=False)), env.start_node(
        "-F"
    )
    sidecar.connect().set("k", "v")
    for flush in (
        b"flush_all\r\nflush_all 10\r\nflush_all noreply\r\nmn\r\n",
        encode_packet(Op.FLUSH) + encode_packet(Op.FLUSHQ) + encode_packet(Op.NOOP),
    ):
        assert send_and_read_to_end(sidecar, flush) == send_and_read_to_end(reference, flush)
    assert (node.get("k"), node.get_stats()["cmd_flush"]) == (b"v", 0)
