"""A non-recursive DNS server (dnsmasq), and a fake ElastiCache configuration endpoint."""

import socketserver
import threading
from contextlib import suppress

from .servers import Node, Server

ZONE = "memcached.shop.svc.test"
SERVICE = f"_memcache._tcp.{ZONE}"


def get_host(node):
    return node.address.rpartition(":")[0]


def get_pod_name(node):
    return f"{node.name}.{ZONE}"


def start_node_on_other_ip(env, node, ip):
    """Starts a memcached with the name and port of `node` on the loopback address `ip`."""
    new_node = Node(node.name, f"{ip}:{node.port}", (), env.directory)
    env.callback(new_node.close)
    new_node.start()
    return new_node


class DnsServer(Server):
    def __init__(self, env):
        self.config_path = env.directory / "dnsmasq.conf"
        super().__init__(env.reserve_address(), [], env.directory / "dnsmasq.log")
        self.command = [
            "/usr/sbin/dnsmasq",
            *"--no-daemon --no-resolv --no-hosts --local=/#/ --log-queries".split(),
            *"--log-facility=- --bind-interfaces --listen-address=127.0.0.1".split(),
            f"--port={self.port}",
            f"--conf-file={self.config_path}",
        ]
        env.callback(self.kill)

    def serve_records(self, lines):
        self.config_path.write_text("".join(f"{line}\n" for line in lines))
        self.restart()

    def publish(self, nodes, extra_records=()):
        """Serves the records of a headless Service whose pods are `nodes`."""
        lines = list(extra_records)
        for node in nodes:
            lines.append(f"srv-host={SERVICE},{get_pod_name(node)},{node.port}")
            lines.append(f"host-record={get_pod_name(node)},{get_host(node)}")
            lines.append(f"host-record={ZONE},{get_host(node)}")
        self.serve_records(lines)

    def make_config(self, discover=None, pool=None, **settings):
        discover = {"interval": "50ms", **(discover or {"srv": SERVICE})}
        main_pool = {"discover": discover, "timeout": "2s", **(pool or {})}
        return {"dns_servers": self.address, "pools": {"main": main_pool}, **settings}


class FakeElastiCacheEndpoint:
    """Answers `config_command` with `reply`, in three writes, and other commands with ERROR."""

    def __init__(self, env, config_command=b"config get cluster", tls=None):
        self.address = env.reserve_address()
        self.reply = b""
        self.header = (
            "CONFIG cluster" if b"config" in config_command else "VALUE AmazonElastiCache:cluster"
        )
        endpoint = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    self.serve_connection(
                        tls.wrap_socket(self.request, True) if tls else self.request
                    )

            def serve_connection(self, connection):
                with connection, connection.makefile("rb") as lines:
                    for line in lines:
                        reply = endpoint.reply if line.strip() == config_command else b"ERROR\r\n"
                        for part in (reply[:5], reply[5:-3], reply[-3:]):
                            connection.sendall(part)

        class Listener(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        server = Listener(("127.0.0.1", int(self.address.rpartition(":")[2])), Handler)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        env.callback(server.server_close)
        env.callback(server.shutdown)

    def publish(self, entries):
        body = f"12\n{' '.join(entries)}\n"
        self.reply = f"{self.header} 0 {len(body)}\r\n{body}\r\nEND\r\n".encode()
