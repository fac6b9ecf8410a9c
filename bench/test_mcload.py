"""mcload accepts a real memcached's replies and rejects them when a proxy corrupts them."""

import socket
import subprocess
import sys
import unittest
from contextlib import suppress
from select import select

from servers import BenchmarkEnvironment, connect
from workloads import PROTOCOLS

MCLOAD = sys.argv.pop(1)
# Eight keys of one digit each, read two at a time. Key 6 has the flags 7.
LOAD = "--connections 1 --keys 8 --key-size 1 --multiget 2 --pipeline 50 --sets 0.1 --seconds 0.05"
FLAGS = {
    "text": (b"key:6 7", b"key:6 8"),
    "meta": (b" f7 ", b" f8 "),
    "binary": (b"\x07key:6", b"\x08key:6"),
}


def run_through_proxy(protocol: str, old: bytes, new: bytes) -> tuple[int, str]:
    with BenchmarkEnvironment() as env:
        node = env.enter_context(connect(env.start_nodes("memcached", 1)[0].address))
        listener = env.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(30)
        options = f"--server 127.0.0.1:{listener.getsockname()[1]} --protocol {protocol} {LOAD}"
        load = subprocess.Popen(
            [MCLOAD, *options.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        client = env.enter_context(listener.accept()[0])
        with suppress(ConnectionError):
            while data := (source := select([client, node], [], [])[0][0]).recv(1 << 20):
                if source is client:
                    node.sendall(data)
                else:
                    client.sendall(data.replace(old, new))
        errors = load.communicate()[1]
    return load.returncode, errors


class ReplyCheckTest(unittest.TestCase):
    def test_correct_replies_pass(self) -> None:
        for protocol in PROTOCOLS:
            with self.subTest(protocol):
                self.assertEqual(run_through_proxy(protocol, b"", b""), (0, ""))

    def test_corrupted_replies_fail(self) -> None:
        for protocol in PROTOCOLS:
            # Only values contain a z.
            faults = {"key": (b"key:6", b"key:5"), "flags": FLAGS[protocol], "value": (b"z", b"Z")}
            for fault, (old, new) in faults.items():
                with self.subTest(protocol=protocol, fault=fault):
                    status, errors = run_through_proxy(protocol, old, new)
                    self.assertEqual(status, 1)
                    self.assertIn("wrong reply", errors)


if __name__ == "__main__":
    unittest.main()
