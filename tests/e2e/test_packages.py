"""The install tree, the Debian package and the image work outside the checkout."""

import re
import subprocess
from pathlib import Path

import pytest
from support import BINARY, ROOT, SANITIZED
from support.admin import AdminPort
from support.servers import Server

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized build is never shipped")
BUILD_DIRECTORY = BINARY.parent


def run_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def start_and_verify_sidecar(env, program, shipped_config):
    """Runs `program` in an empty directory, with `shipped_config` moved to reserved addresses."""
    node, address, admin = env.start_node(), env.reserve_address(), AdminPort(env.reserve_address())
    ports = {"21211": node.address, "11211": address, "9151": admin.address}
    path = env.directory / "config.yaml"
    path.write_text(
        re.sub(r"127\.0\.0\.1:(\d+)", lambda m: ports[m[1]], shipped_config.read_text())
    )
    command = ["env", "-i", "-C", env.directory, *program, "--config", path]
    sidecar = Server(address, command, env.directory / "log")
    env.callback(sidecar.kill)
    sidecar.start()
    assert env.connect(address).set("key", "value") == b"STORED"
    assert node.get("key") == b"value"
    assert "Hot keys" in admin.get_text("/")
    run_command(*program, "probe", "--admin", admin.address)
    return sidecar


def test_cmake_install(env, tmp_path):
    run_command("cmake", "--install", BUILD_DIRECTORY, "--prefix", tmp_path)
    sidecar = start_and_verify_sidecar(
        env, [tmp_path / "bin/mcsidecar"], tmp_path / "share/mcsidecar/config.yaml"
    )
    assert sidecar.stop() == 0
    assert (tmp_path / "share/doc/mcsidecar/conf/schema.json").is_file()


def test_debian_package(env, tmp_path):
    run_command("cpack", "--config", BUILD_DIRECTORY / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("mcsidecar_*.deb")
    depends = run_command("dpkg-deb", "--field", package, "Depends")
    assert "libssl3" in depends and "libstdc++" not in depends
    assert run_command("dpkg-deb", "--info", package, "conffiles") == "/etc/mcsidecar/config.yaml\n"
    root = tmp_path / "root"
    run_command("dpkg-deb", "--extract", package, root)
    sidecar = start_and_verify_sidecar(
        env, [root / "usr/bin/mcsidecar"], root / "etc/mcsidecar/config.yaml"
    )
    assert sidecar.stop() == 0
    assert "spdlog" not in depends and "fmt" not in depends
    for library in "spdlog", "fmt":
        assert "Permission" in (root / "usr/share/doc/mcsidecar/licenses" / library).read_text()

    # The package omits the targets that every unit depends on.
    (root / "usr/lib/systemd/system/sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (root / "usr/bin/sh").symlink_to("mcsidecar")
    verify_command = ["systemd-analyze", "verify", "--recursive-errors=no", f"--root={root}"]
    result = subprocess.run([*verify_command, "mcsidecar.service"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_systemd_unit_is_hardened():
    unit = ROOT / "deploy/systemd/mcsidecar.service"
    run_command("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)


def test_image_is_self_contained_and_has_no_shell(env, tmp_path):
    run_command(ROOT / "deploy/image/assemble.sh", BUILD_DIRECTORY, tmp_path)
    assert [path.name for path in tmp_path.glob("**/*bin/*")] == ["mcsidecar"]
    for library in "spdlog", "fmt":
        assert (tmp_path / f"usr/share/doc/lib{library}-dev/copyright").is_file()
    (loader,) = tmp_path.glob("**/ld-linux*")
    libraries = ":".join({str(path.parent) for path in tmp_path.glob("**/lib*.so*")})
    program = [loader, "--library-path", libraries, tmp_path / "usr/bin/mcsidecar"]
    sidecar = start_and_verify_sidecar(env, program, ROOT / "deploy/debian/config.yaml")
    mapped = re.findall(r" (/\S+)", Path(f"/proc/{sidecar.process.pid}/maps").read_text())
    assert {path for path in mapped if not Path(path).is_relative_to(tmp_path)} == set()
    assert sidecar.stop() == 0
