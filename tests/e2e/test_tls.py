"""TLS towards nodes, and on listeners."""

import random
import shutil
import socket
import ssl
import time

import pymemcache
import pytest
from support import SANITIZED, make_config, make_pool, run_in_background, wait_until
from support.security import CertificateAuthority, TlsClient, make_tls_flags


@pytest.fixture
def authority(env):
    return CertificateAuthority(env)


def start_sidecar_with_node_tls(env, node, tls, launcher=(), **settings):
    return env.start_sidecar(
        {"pools": {"main": make_pool([node], tls=tls)}, **settings}, launcher=launcher
    )


def connect_tls(env, server, context):
    return env.enter_context(TlsClient(server.address, context))


def is_rejected(server, context):
    try:
        with TlsClient(server.address, context) as client:
            client.execute("version")
    except (ssl.SSLError, ConnectionError):
        return True
    return False


def test_values_of_every_size_cross_two_tls_hops(env, authority):
    node = env.start_node(*make_tls_flags(authority.issue_certificate()))
    sidecar = env.start_sidecar(
        {
            "tls": authority.issue_certificate(),
            "pools": {"main": make_pool([node], tls={"ca_file": authority.file})},
        }
    )
    cache = pymemcache.Client(
        ("127.0.0.1", sidecar.port), tls_context=authority.make_client_context(), timeout=20
    )
    env.callback(cache.close)
    rng = random.Random(1)
    sizes = [0, 1, 4096, 4097, *range(16350, 16400), 70_000, 1_000_000]
    values = {f"k{size}": rng.randbytes(size) for size in sizes}
    assert cache.set_many(values, noreply=False) == []
    assert cache.get_many(values) == values
    assert connect_tls(env, node, authority.make_client_context()).get_many(values) == values


def test_commands_buffered_in_tls_are_served_under_backpressure(env, authority):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1), tls=authority.issue_certificate()))
    client = connect_tls(env, sidecar, authority.make_client_context())
    value = random.Random(2).randbytes(300_000)
    client.set("big", value)
    # A short record and a full one do not fit one read together, and nothing follows them.
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    client.send(b"get big\r\n" * 100)
    client.send(b"mn\r\n" * 3900)
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    for _ in range(100):
        assert client.read_items()[0].value == value
    assert client.read(4 * 3900) == b"MN\r\n" * 3900


def test_large_writes_wait_for_slow_node(env, authority):
    node = env.start_node(*make_tls_flags(authority.issue_certificate()), "-I", "16m")
    settings = {
        "pools": {"main": make_pool([node], tls={"ca_file": authority.file}, timeout="20s")}
    }
    client = env.start_sidecar(settings).connect()
    value = random.Random(3).randbytes(8 << 20)
    assert client.set("k", "small") == b"STORED"
    node.pause()
    client.send(b"set k 0 0 %d\r\n%s\r\n" % (len(value), value))
    time.sleep(0.1)  # Lets the socket fill.
    node.resume()
    assert client.read_line() == b"STORED"
    assert client.get("k") == value


@pytest.mark.parametrize(
    "certificate, settings, expected_error",
    [
        ({}, {"ca_file": "untrusted"}, "unable to get local issuer"),
        ({}, {}, "unable to get local issuer"),
        ({"days": -1}, {"ca_file": "issuer"}, "has expired"),
        ({"name": "127.0.0.2"}, {"ca_file": "issuer"}, "IP address mismatch"),
        ({"name": "a.test"}, {"ca_file": "issuer", "server_name": "b.test"}, "hostname mismatch"),
        ({"name": "a.test"}, {"ca_file": "issuer", "server_name": "a.test"}, None),
        ({"name": "a.test", "days": -1}, {"verify": False}, None),
    ],
)
def test_node_certificates_are_verified(env, authority, certificate, settings, expected_error):
    node = env.start_node(*make_tls_flags(authority.issue_certificate(**certificate)))
    files = {"issuer": authority.file, "untrusted": CertificateAuthority(env).file}
    tls = {name: files.get(value, value) for name, value in settings.items()}
    sidecar = start_sidecar_with_node_tls(env, node, tls or True)
    assert (sidecar.connect().set("k", "v") == b"STORED") == (expected_error is None)
    if expected_error:
        sidecar.wait_for_log("is down")
        (line,) = [line for line in sidecar.read_log().splitlines() if "is down" in line]
        assert "TLS failed: certificate verify failed" in line and expected_error in line


def test_node_host_name_is_verified_against_system_authorities(env, authority):
    node = env.start_node(
        *make_tls_flags(CertificateAuthority(env, authority).issue_certificate("localhost"))
    )
    launcher = ["env", f"SSL_CERT_FILE={authority.file}"]
    sidecar = start_sidecar_with_node_tls(env, f"localhost:{node.port}", True, launcher)
    assert sidecar.connect().set("k", "v") == b"STORED"


def test_tls_never_falls_back_to_plaintext(env, authority):
    node = env.start_node()
    settings = {
        "pools": {"main": make_pool([node], tls={"ca_file": authority.file}, timeout="300ms")}
    }
    assert env.start_sidecar(settings).connect().set("k", "v").startswith(b"SERVER_ERROR")
    assert node.get("k") is None


def test_client_certificate_is_presented_and_reloaded(env, authority):
    node = env.start_node(*make_tls_flags(authority.issue_certificate(), authority))
    identity = CertificateAuthority(env).issue_certificate()
    sidecar = start_sidecar_with_node_tls(env, node, {"ca_file": authority.file, **identity})
    client = sidecar.connect()
    assert client.set("k", "v").startswith(b"SERVER_ERROR")
    wait_until(lambda: "TLS failed" in sidecar.read_log())
    for name, path in authority.issue_certificate().items():
        shutil.copy(path, identity[name])
    wait_until(lambda: client.set("k", "v") == b"STORED")


def test_new_settings_replace_connections_without_request_failures(env, authority):
    node = env.start_node(*make_tls_flags(authority.issue_certificate(), authority))
    direct = connect_tls(env, node, authority.make_client_context(authority.issue_certificate()))

    def make_settings():
        return {"pools": {"main": make_pool([node], tls={"ca_file": authority.file, **identity})}}

    identity = authority.issue_certificate()
    sidecar = env.start_sidecar(make_settings())
    client = sidecar.connect()
    client.set("n", "0")
    counts = []

    def increment_counter():
        client.send(b"incr n 1\r\n" * 20)
        counts.extend(int(client.read_line()) for _ in range(20))

    before = direct.get_stats()["total_connections"]
    with run_in_background(increment_counter):
        sidecar.reload(make_settings())
        assert direct.get_stats()["total_connections"] == before
        for renewal in range(1, 6):
            identity = authority.issue_certificate()
            sidecar.reload(make_settings())
            wait_until(lambda: direct.get_stats()["total_connections"] >= before + renewal)
    assert counts == list(range(1, len(counts) + 1))
    wait_until(lambda: direct.get_stats()["curr_connections"] == 2)
    assert "is down" not in sidecar.read_log()


def test_listener_sends_certificate_chain_and_allows_plaintext_exception(env, authority):
    tls_address, plain_address = env.reserve_address(), env.reserve_address("unix")
    tls = {**CertificateAuthority(env, authority).issue_certificate(), "except": plain_address}
    sidecar = env.start_sidecar(
        make_config(env.start_nodes(1), listen=[tls_address, plain_address], tls=tls, workers=2)
    )
    assert env.connect(plain_address).set("k", "v") == b"STORED"
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
        context = authority.make_client_context()
        context.maximum_version = version
        assert connect_tls(env, sidecar, context).get("k") == b"v"
    with pytest.raises(ConnectionError):
        env.connect(tls_address).get("k")


def test_listener_can_require_client_certificates(env, authority):
    tls = {**authority.issue_certificate(), "ca_file": authority.file}
    sidecar = env.start_sidecar(make_config(env.start_nodes(1), tls=tls))
    assert not is_rejected(sidecar, authority.make_client_context(authority.issue_certificate()))
    assert is_rejected(sidecar, authority.make_client_context())
    assert is_rejected(
        sidecar, authority.make_client_context(CertificateAuthority(env).issue_certificate())
    )
    assert is_rejected(sidecar, authority.make_client_context(authority.issue_certificate(days=-1)))


def test_listener_certificate_reloads_only_with_matching_key(env, authority):
    identity, new_authority = authority.issue_certificate(), CertificateAuthority(env)
    sidecar = env.start_sidecar(make_config(env.start_nodes(1), tls=identity))
    existing_client = connect_tls(env, sidecar, authority.make_client_context())
    renewed = new_authority.issue_certificate()
    shutil.copy(renewed["certificate_file"], identity["certificate_file"])
    wait_until(lambda: "key_file is not the key" in sidecar.read_log())
    assert not is_rejected(sidecar, authority.make_client_context())
    shutil.copy(renewed["key_file"], identity["key_file"])
    wait_until(lambda: not is_rejected(sidecar, new_authority.make_client_context()))
    assert existing_client.set("k", "v") == b"STORED"


def test_noreply_writes_are_executed_after_tls_client_disconnects(env, authority):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], tls=authority.issue_certificate()))
    with TlsClient(sidecar.address, authority.make_client_context()) as client:
        client.send(b"".join(b"set k%d 0 0 1 noreply\r\nv\r\n" % i for i in range(2000)))
    wait_until(lambda: node.get_stats()["curr_items"] == 2000)


def test_handshake_timeout_frees_connection_slot(env, authority):
    sidecar = env.start_sidecar(
        make_config(env.start_nodes(1), tls=authority.issue_certificate(), max_connections=2)
    )
    wait_until(lambda: not is_rejected(sidecar, authority.make_client_context()))
    established_client = connect_tls(env, sidecar, authority.make_client_context())
    wait_until(lambda: established_client.get_stats()["curr_connections"] == 1)
    stalled_client = sidecar.connect()
    stalled_client.send(b"\x16\x03\x01")
    wait_until(lambda: established_client.get_stats()["curr_connections"] == 2)
    assert is_rejected(sidecar, authority.make_client_context())
    assert stalled_client.read_to_end() == b""
    assert established_client.set("k", "v") == b"STORED"
    assert not is_rejected(sidecar, authority.make_client_context())


def test_tls_is_not_initialised_unless_it_is_configured(env, authority):
    # OpenSSL reads its configuration as it starts, and cannot make a TLS context with this one.
    invalid_config_path = env.directory / "openssl.cnf"
    invalid_config_path.write_text(
        "openssl_conf = c\n[c]\nproviders = p\n[p]\nnull = n\n[n]\nactivate = 1\n"
    )
    launcher = ["env", f"OPENSSL_CONF={invalid_config_path}"]
    node = env.start_node()
    with pytest.raises(AssertionError, match="TLS is not available"):
        env.start_sidecar(make_config([node], tls=authority.issue_certificate()), launcher=launcher)
    env.sidecars[0].kill()
    sidecar = env.start_sidecar(make_config([node]), launcher=launcher)
    assert sidecar.connect().set("k", "v") == b"STORED"
    assert SANITIZED or sidecar.get_resident_memory() < 12 << 20
