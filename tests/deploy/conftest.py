"""Substitutes for a container engine and a cluster's DNS, for scripts/check_deploy.sh."""

import json
import re
import socket
import subprocess

import pytest
from support import BINARY, ROOT, Environment
from support.servers import Node, Server

DOCKERFILE = (ROOT / "deploy/image/Dockerfile").read_text()
DNS_ADDRESS = "127.0.0.53"


def get_dockerfile_instruction(name):
    return re.search(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[1]


class ContainerHost:
    """Runs the image's files in a chroot, as its user, who can write none of them."""

    def __init__(self, env):
        self.env = env
        self.root = env.directory / "image"
        subprocess.run([ROOT / "deploy/image/assemble.sh", BINARY.parent, self.root], check=True)
        self.chroot_command = [
            "env",
            "-i",
            "/usr/sbin/chroot",
            f"--userspec={get_dockerfile_instruction('USER')}",
        ]
        self.chroot_command.append(self.root)

    def start_server(self, name, address, command):
        server = Server(address, command, self.env.directory / f"{name}.log")
        self.env.callback(server.kill)
        server.start()
        return server

    def start_nodes(self, names, arguments):
        """Starts a memcached for each of `names`, on port 11211 of its own loopback address."""
        nodes = []
        for index, name in enumerate(names):
            nodes.append(Node(name, f"127.0.1.{index + 1}:11211", arguments, self.env.directory))
            self.env.callback(nodes[-1].close)
            nodes[-1].start()
        return nodes

    def start_dns(self, nodes, resolver_settings, records=()):
        (self.root / "etc/resolv.conf").write_text(f"nameserver {DNS_ADDRESS}\n{resolver_settings}")
        hosts = [f"--host-record={node.name},{node.address.split(':')[0]}" for node in nodes]
        isolation_flags = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
        listen = ["--bind-interfaces", f"--listen-address={DNS_ADDRESS}"]
        self.start_server(
            "dns",
            f"{DNS_ADDRESS}:53",
            ["dnsmasq", "-d", *isolation_flags, *listen, *hosts, *records],
        )

    def start_sidecar(self, arguments):
        entrypoint = json.loads(get_dockerfile_instruction("ENTRYPOINT"))
        return self.start_server(
            "sidecar", "127.0.0.1:11211", [*self.chroot_command, *entrypoint, *arguments]
        )


@pytest.fixture
def env():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run these tests through scripts/check_deploy.sh"
    with Environment() as env:
        yield env


@pytest.fixture
def host(env):
    return ContainerHost(env)
