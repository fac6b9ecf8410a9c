"""Validation of security settings by `check`, and the absence of secrets from all output.

The configurations that name other addresses than loopback are only checked, never served.
"""

import subprocess
from pathlib import Path

import pytest
import yaml
from support import BINARY, make_pool
from support.admin import start_sidecar_with_admin
from support.security import (
    PASSWORD,
    USERNAME,
    CertificateAuthority,
    TlsClient,
    make_auth_config,
    make_tls_flags,
    start_node_with_auth,
    write_file,
)
from support.values import SECRET, write_key_file

NODES = ["127.0.0.1:1", "127.0.0.1:2"]


def run_mcsidecar(*arguments):
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True)
    return result.stdout + result.stderr


def check_config(env, pool_settings=(), **settings):
    """Returns the errors from `mcsidecar check`, or "ok"."""
    path = write_file(
        env, yaml.safe_dump({"pools": {"main": make_pool(NODES, **dict(pool_settings))}} | settings)
    )
    return run_mcsidecar("check", path).replace(f"{path}:", "").strip()


@pytest.mark.parametrize("address", ["0.0.0.0:9", "[::]:9", "192.0.2.1:9", "127.example:9"])
def test_non_loopback_listener_requires_auth_or_allow_unauthenticated(env, address):
    authority = CertificateAuthority(env)
    listen = ["127.0.0.1:8", address]
    mutual_tls = {**authority.issue_certificate(), "ca_file": authority.file}
    for settings in (
        {},
        {"tls": authority.issue_certificate()},
        {"tls": {**mutual_tls, "except": address}},
    ):
        errors = check_config(env, listen=listen, **settings)
        assert f'listen: anyone who can reach "{address}"' in errors
        assert "allow_unauthenticated" in errors
    for settings in (
        {"allow_unauthenticated": True},
        {"auth": make_auth_config(env)},
        {"tls": mutual_tls},
    ):
        assert check_config(env, listen=listen, **settings) == "ok"


def test_local_listeners_need_no_auth(env):
    assert check_config(env, listen=["127.0.0.2:9", "[::1]:9", "localhost:8", "unix:/a"]) == "ok"


def test_check_reports_settings_unsupported_by_sasl_pool(env):
    sasl = {"auth": make_auth_config(env, method="sasl")}
    route = {"prefix": "a", "copies": 2, "stampede": {"serve_stale": "5s", "refresh_early": True}}
    route["near_cache"] = True
    errors = check_config(env, sasl, routes=[route]).splitlines()
    assert sorted(error.split()[1] for error in errors) == [
        "routes[0].copies:",
        "routes[0].near_cache:",
        "routes[0].stampede.refresh_early:",
        "routes[0].stampede.serve_stale:",
    ]
    assert all('the SASL nodes of pool "main"' in error for error in errors)
    assert check_config(env, {"auth": make_auth_config(env)}, routes=[route]) == "ok"
    pools = {"main": make_pool(NODES, gutter="spare"), "spare": make_pool(NODES, **sasl)}
    assert 'gutter: pool "spare" uses SASL' in check_config(env, pools=pools)


def test_invalid_tls_and_auth_settings_are_reported(env):
    authority = CertificateAuthority(env)
    identity = authority.issue_certificate()
    truncated = Path(authority.file).read_text() * 2
    for pool_settings, expected_error in [
        ({"tls": {"ca_file": "/no/such"}}, "tls.ca_file: cannot read the file"),
        ({"tls": {"ca_file": write_file(env, "")}}, "tls.ca_file: the file is empty"),
        ({"tls": {"ca_file": identity["key_file"]}}, "ca_file does not hold PEM certificates"),
        ({"tls": {"ca_file": write_file(env, truncated[:-100])}}, "ca_file does not hold PEM"),
        ({"tls": {"ca_file": authority.file, "verify": False}}, "no effect while verify is off"),
        ({"tls": {"key_file": identity["key_file"]}}, 'missing key "certificate_file"'),
        (
            {"tls": {**identity, "key_file": authority.issue_certificate()["key_file"]}},
            "is not the key of",
        ),
        ({"tls": authority.issue_certificate(passphrase=b"x")}, "private key without a passphrase"),
        ({"auth": {"username": "a"}}, 'missing key "password_file"'),
        ({"auth": make_auth_config(env, "")}, "must hold one line"),
        ({"auth": make_auth_config(env, "a\nb")}, "must hold one line"),
        ({"auth": make_auth_config(env, "x" * 1025)}, "must hold one line"),
        ({"auth": make_auth_config(env, "a b")}, "cannot send a password with a space"),
        ({"auth": make_auth_config(env, method="sals")}, 'did you mean "sasl"'),
    ]:
        assert expected_error in check_config(env, pool_settings)
    assert "needs a server_name" in check_config(
        env, pools={"main": make_pool(["unix:/a"], tls=True)}
    )
    assert 'missing key "key_file"' in check_config(env, tls={})
    assert "not one of the listen addresses" in check_config(
        env, tls={**identity, "except": NODES[0]}
    )
    assert "needs at least one username" in check_config(env, auth=[])


def test_errors_do_not_quote_misplaced_secret(env):
    identity = CertificateAuthority(env).issue_certificate()
    key = Path(identity["key_file"]).read_text()
    errors = [
        check_config(env, {"auth": {"username": "a", "password": PASSWORD}}),
        check_config(env, {"auth": {"username": "a", "password_file": PASSWORD}}),
        check_config(env, {"auth": make_auth_config(env, f"{PASSWORD} \n{PASSWORD}")}),
        check_config(env, auth=f"{USERNAME}:{PASSWORD}"),
        check_config(env, pools={"main": make_pool([f"{USERNAME}:{PASSWORD}@127.0.0.1:1"])}),
        check_config(env, tls={**identity, "key_file": key}),
        check_config(env, tls={**identity, "certificate_file": identity["key_file"]}),
    ]
    for error in errors:
        assert error != "ok" and PASSWORD not in error and key.splitlines()[1][:20] not in error


def test_running_sidecar_exposes_no_secret(env):
    authority = CertificateAuthority(env)
    identity = authority.issue_certificate()
    node = start_node_with_auth(env, "ascii", *make_tls_flags(authority.issue_certificate()))
    pool_settings = make_pool(
        [node], auth=make_auth_config(env), tls={"ca_file": authority.file, **identity}
    )
    routes = [{"prefix": "", "encrypt": {"key_files": [write_key_file(env)]}}]
    settings = {
        "tls": identity,
        "auth": make_auth_config(env),
        "pools": {"main": pool_settings},
        "routes": routes,
    }
    sidecar, admin = start_sidecar_with_admin(env, {**settings, "show_keys": True})
    with TlsClient(sidecar.address, authority.make_client_context()) as client:
        assert client.set("login", f"other {PASSWORD}") != b"STORED"
        assert client.set("login", f"{USERNAME} {PASSWORD}") == client.set("k", "v") == b"STORED"
        outputs = [str(client.get_stats(group)) for group in ("", "settings", "nodes", "items")]
    outputs += [admin.get_text(path) for path in ("/", "/status.json", "/metrics")]
    outputs += [run_mcsidecar("explain", "--config", sidecar.config_path, "k"), sidecar.read_log()]
    assert node.address in outputs[-2]
    private_key = Path(identity["key_file"]).read_text().splitlines()[1]
    for secret in (
        PASSWORD,
        private_key,
        Path(write_key_file(env)).read_text().strip(),
        SECRET.hex(),
    ):
        assert secret not in "".join(outputs)
