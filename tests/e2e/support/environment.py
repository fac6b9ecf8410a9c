"""Owns the processes, ports and files of one test."""

import itertools
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .client import Client
from .fault_proxy import FaultProxy
from .servers import Node, Sidecar


def make_pool(nodes, **settings):
    """Returns a pool of Nodes, FaultProxies or literal entries. Its timeout allows for CPU load."""
    entries = [
        node if isinstance(node, (str, dict)) else {"address": node.address, "name": node.name}
        for node in nodes
    ]
    return {"nodes": entries, "timeout": "2s", **settings}


def make_config(nodes, timeout="2s", **settings):
    """Returns a configuration with the single pool `main`; `settings` go at the top level."""
    return {"pools": {"main": make_pool(nodes, timeout=timeout)}, **settings}


class Environment(ExitStack):
    def __init__(self):
        super().__init__()
        # Not pytest's tmp_path, which can be too long for a Unix socket.
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mcsidecar-")))
        self.sidecars = []
        self._node_numbers = itertools.count()
        self._socket_numbers = itertools.count()

    def reserve_address(self, family="tcp4"):
        """Returns an address of `family` ("tcp4", "tcp6" or "unix"), reserved for this test."""
        if family == "unix":
            return f"unix:{self.directory}/{next(self._socket_numbers)}.sock"
        # The kernel does not reassign a port while a socket is bound to it. This socket never
        # listens, so a server that sets SO_REUSEADDR can bind the port, and rebind it on restart.
        is_ipv6 = {"tcp4": False, "tcp6": True}[family]
        reservation = self.enter_context(
            socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        )
        reservation.bind(("::1" if is_ipv6 else "127.0.0.1", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return f"{'[::1]' if is_ipv6 else '127.0.0.1'}:{reservation.getsockname()[1]}"

    def connect(self, address):
        return self.enter_context(Client(address))

    def create_node(self, *flags, family="tcp4"):
        """Returns a node that has an address but is not running."""
        node = Node(
            f"node-{next(self._node_numbers)}", self.reserve_address(family), flags, self.directory
        )
        self.callback(node.close)
        return node

    def create_nodes(self, count):
        return [self.create_node() for _ in range(count)]

    def start_node(self, *flags, **options):
        node = self.create_node(*flags, **options)
        node.start()
        return node

    def start_nodes(self, count, *flags, **options):
        return [self.start_node(*flags, **options) for _ in range(count)]

    def start_fault_proxy(self, node):
        fault_proxy = FaultProxy(self.reserve_address(), node)
        self.callback(fault_proxy.close)
        return fault_proxy

    def start_fault_proxies(self, nodes):
        return [self.start_fault_proxy(node) for node in nodes]

    def start_sidecar(self, settings, *arguments, launcher=()):
        """Starts a sidecar, on a new address unless `settings` has `listen`. If `settings` is None,
        `arguments` must name the nodes. `launcher` is a command prefix, such as prlimit."""
        other_addresses = []
        if settings is None:
            address = self.reserve_address()
            arguments = ["--listen", address, *arguments]
        else:
            settings = {"listen": self.reserve_address(), **settings}
            listen = settings["listen"]
            address, *other_addresses = [listen] if isinstance(listen, str) else listen
        name = f"sidecar-{len(self.sidecars)}"
        sidecar = Sidecar(name, address, settings, arguments, self.directory, launcher)
        self.sidecars.append(sidecar)
        self.callback(sidecar.close)
        sidecar.start()
        for other_address in other_addresses:
            sidecar.wait_until_listening(other_address)
        return sidecar
