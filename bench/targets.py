"""The proxies under test, and how each is configured."""

import base64
import json
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from servers import CORES, LOAD_CORE, PROXY_CORE, BenchmarkEnvironment, Server

SCRAPER = str(Path(__file__).with_name("scraper.py"))
HANDOVER_LEAD_SECONDS = 1


@dataclass(frozen=True)
class Setup:
    """The nodes and proxy settings of a measurement. `route` is YAML, as in `copies: 3`."""

    nodes: int = 3
    unix: bool = False
    mbuf_size: int = 16384  # twemproxy only.
    # The remaining fields apply only to the sidecar.
    timeout: str = ""  # The pool's, as in `30s`.
    route: str = ""
    routes: int = 1  # Above 1, the prefixes are key:0:, key:1: and so on.
    workers: int = 1
    encrypt: bool = False
    tls: bool = False  # To the nodes.
    scraped: bool = False
    handover: bool = False  # The last node has just joined.


def join_settings(*parts: str) -> str:
    return ", ".join(part for part in parts if part)


@dataclass(frozen=True)
class BenchmarkTarget:
    name: str
    binary: str

    def start(self, env: BenchmarkEnvironment, nodes: Sequence[Server], setup: Setup) -> Server:
        addresses = [node.address for node in nodes]
        return self.launch(
            env, env.reserve_address(setup.unix), addresses, setup
        ).wait_until_listening()

    def launch(
        self, env: BenchmarkEnvironment, listen: str, nodes: list[str], setup: Setup
    ) -> Server:
        raise NotImplementedError


@dataclass(frozen=True)
class Sidecar(BenchmarkTarget):
    route: str = ""

    def launch(
        self, env: BenchmarkEnvironment, listen: str, nodes: list[str], setup: Setup
    ) -> Server:
        admin = env.reserve_address() if setup.scraped else ""
        path = env.make_path(".yaml")

        def write_config(members: list[str]) -> None:
            path.write_text(self.format_config(env, listen, members, setup, admin))

        write_config(nodes[:-1] if setup.handover else nodes)
        cores = CORES[::-1][: setup.workers]
        sidecar = env.start_server(listen, cores, [self.binary, "--config", str(path)])
        sidecar.wait_until_listening()
        if setup.handover:
            write_config(nodes)
            sidecar.process.send_signal(signal.SIGHUP)
            time.sleep(HANDOVER_LEAD_SECONDS + 2)
        if admin:
            env.callback(
                env.start_server(admin, LOAD_CORE, [sys.executable, SCRAPER, admin]).check_alive
            )
        return sidecar

    def format_config(
        self,
        env: BenchmarkEnvironment,
        listen: str,
        nodes: list[str],
        setup: Setup,
        admin: str = "",
    ) -> str:
        return "{%s}\n" % join_settings(
            f'listen: "{listen}", workers: {setup.workers}',
            admin and f'admin: "{admin}"',
            "pools: {main: {%s}}" % self.format_pool(env, nodes, setup),
            "routes: [%s]" % self.format_routes(env, setup),
        )

    def format_pool(self, env: BenchmarkEnvironment, nodes: list[str], setup: Setup) -> str:
        # Named nodes get the same keys in every round, whatever their ports.
        named_nodes = [{"address": node, "name": f"node-{i}"} for i, node in enumerate(nodes)]
        return join_settings(
            f"nodes: {json.dumps(named_nodes)}",
            f"timeout: {setup.timeout}" if setup.timeout else "",
            f"tls: {{ca_file: {env.certificate}}}" if setup.tls else "",
            f"handover: {{lead: {HANDOVER_LEAD_SECONDS}s}}" if setup.handover else "",
        )

    def format_routes(self, env: BenchmarkEnvironment, setup: Setup) -> str:
        patterns = join_settings(setup.route, self.route)
        if setup.encrypt:
            key = env.write_file(".key", base64.b64encode(os.urandom(32)).decode())
            patterns = join_settings(patterns, f"encrypt: {{key_files: [{key}]}}")
        prefixes = [f"key:{i}:" for i in range(setup.routes)] if setup.routes > 1 else [""]
        return join_settings(
            *("{%s}" % join_settings(f'prefix: "{each}"', patterns) for each in prefixes)
        )


class Twemproxy(BenchmarkTarget):
    """Configured as its documentation recommends: ketama, timeout, ejection, one connection."""

    def launch(
        self, env: BenchmarkEnvironment, listen: str, nodes: list[str], setup: Setup
    ) -> Server:
        lines = [
            "main:",
            f"  listen: {listen.removeprefix('unix:')}",
            "  hash: fnv1a_64",
            "  distribution: ketama",
            "  timeout: 400",
            "  preconnect: true",
            "  auto_eject_hosts: true",
            "  server_retry_timeout: 30000",
            "  server_failure_limit: 3",
            "  servers:",
            *(f"    - {node}:1 node-{i}" for i, node in enumerate(nodes)),
        ]
        path = env.write_file(".yml", "\n".join(lines) + "\n")
        host, port = env.reserve_address().split(":")
        options = ["-c", str(path), "-a", host, "-s", port, "-m", str(setup.mbuf_size)]
        return env.start_server(listen, PROXY_CORE, [self.binary, *options])


class MemcachedProxy(BenchmarkTarget):
    """memcached's built-in proxy, with the route library's direct route to one pool."""

    def launch(
        self, env: BenchmarkEnvironment, listen: str, nodes: list[str], setup: Setup
    ) -> Server:
        backends = ", ".join(f'"{node}"' for node in nodes)
        script = "pools{main = {backends = {%s}}}\n" % backends
        script += 'routes{default = route_direct{child = "main"}}\n'
        options = f"proxy_config=routelib,proxy_arg={env.write_file('.lua', script)}"
        return env.start_memcached(self.binary, listen, PROXY_CORE, "-o", options)


class Baseline(BenchmarkTarget):
    """A plain memcached instead of a proxy: the cost of serving requests without forwarding."""

    def launch(
        self, env: BenchmarkEnvironment, listen: str, nodes: list[str], setup: Setup
    ) -> Server:
        return env.start_memcached(self.binary, listen, PROXY_CORE)
