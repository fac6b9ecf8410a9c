"""Runs three memcached nodes and the sidecar with conf/example.yaml, until interrupted."""

import errno
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

EXAMPLE = Path("conf/example.yaml")
REMAPPED_EXAMPLE = Path("build/example.yaml")
SIDECAR_PORT = 11211
NODE_PORTS = (21211, 21212, 21213)
LOOPBACK_PORT = re.compile(r"(?<=127\.0\.0\.1:)\d+")

INSTRUCTIONS = """
mcsidecar is on 127.0.0.1:{port}, in front of memcached on ports {nodes}.
Try it from another terminal:

  /usr/bin/python3 -c '
from pymemcache.client.base import Client
cache = Client(("127.0.0.1", {port}))
cache.set("product:info:1", "hello", expire=600)
print(cache.get("product:info:1"))'

  build/mcsidecar explain --config {config} product:info:1

Ctrl-C stops everything.
"""


def is_port_in_use(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return True
    return False


def choose_ports(requested_ports: set[int]) -> dict[int, int]:
    """Maps each requested port to itself or, if it is in use, to a free port above it."""
    port_map = {port: port for port in requested_ports}
    for port in filter(is_port_in_use, sorted(requested_ports)):
        while port_map[port] in requested_ports or is_port_in_use(port_map[port]):
            port_map[port] += 1
        requested_ports = requested_ports | {port_map[port]}
        print(f"Port {port} is taken; using {port_map[port]} instead.", flush=True)
    return port_map


def start_server(
    exit_stack: ExitStack, command: list[str], port: int, stop_signal: signal.Signals
) -> "subprocess.Popen[bytes]":
    # In its own session, so that Ctrl-C stops the sidecar before the nodes it is connected to.
    process = exit_stack.enter_context(subprocess.Popen(command, start_new_session=True))
    exit_stack.callback(process.send_signal, stop_signal)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process
        time.sleep(0.02)
    sys.exit(f"{command[0]} could not start.")


def main() -> None:
    example = EXAMPLE.read_text()
    ports = choose_ports({SIDECAR_PORT, *NODE_PORTS, *map(int, LOOPBACK_PORT.findall(example))})
    remapped = LOOPBACK_PORT.sub(lambda match: str(ports[int(match[0])]), example)
    config = EXAMPLE
    if remapped != example:
        config = REMAPPED_EXAMPLE
        config.write_text(remapped)

    port = ports[SIDECAR_PORT]
    nodes = [ports[node] for node in NODE_PORTS]
    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    listen = [] if port == SIDECAR_PORT else ["--listen", f"127.0.0.1:{port}"]
    with ExitStack() as exit_stack:
        for node in nodes:
            command = ["memcached", "-l", "127.0.0.1", "-p", str(node), *user]
            start_server(exit_stack, command, node, signal.SIGKILL)  # It has nothing to save.
        command = ["build/mcsidecar", "--config", str(config), *listen]
        sidecar = start_server(exit_stack, command, port, signal.SIGTERM)
        node_list = ", ".join(map(str, nodes))
        print(INSTRUCTIONS.format(port=port, nodes=node_list, config=config), flush=True)
        sys.exit(sidecar.wait())


if __name__ == "__main__":
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    main()
