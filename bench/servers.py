"""Starts nodes and proxies on loopback, each on its own cores, and stops them again."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Sequence

CORES = sorted(os.sched_getaffinity(0))
PROXY_CORE = CORES[-1:]
LOAD_CORE = CORES[:1]
MAX_CONNECTIONS = 12000


class MeasurementError(Exception):
    """One measurement failed. The remaining measurements still run."""


def pin_to_cores(cores: Sequence[int], command: Sequence[str]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


def connect(address: str) -> socket.socket:
    if address.startswith("unix:"):
        unix_socket = socket.socket(socket.AF_UNIX)
        unix_socket.connect(address.removeprefix("unix:"))
        return unix_socket
    return socket.create_connection(parse_host_and_port(address), timeout=5)


def parse_host_and_port(address: str) -> tuple[str, int]:
    host, port = address.split(":")
    return host, int(port)


@dataclass
class Server:
    address: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            output = self.log.read_text(errors="replace")[-500:].strip()
            raise MeasurementError(
                f"the server exited with status {self.process.returncode}: {output}"
            )

    def wait_until_listening(self) -> "Server":
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            self.check_alive()
            try:
                connect(self.address).close()
                return self
            except (ConnectionRefusedError, FileNotFoundError):
                time.sleep(0.005)
        raise MeasurementError(f"nothing listens on {self.address}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def get_thread_cpu_seconds(self) -> list[float]:
        """Returns the CPU seconds that each thread has used."""
        stats = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return [int(stat.read_text().split()[0]) / 1e9 for stat in stats]

    def get_peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


class BenchmarkEnvironment(ExitStack):
    """Owns the processes, ports and files of one measurement."""

    def __init__(self) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mcbench")))
        self.file_count = 0

    def make_path(self, suffix: str) -> Path:
        self.file_count += 1
        return self.directory / f"{self.file_count}{suffix}"

    def write_file(self, suffix: str, text: str) -> Path:
        path = self.make_path(suffix)
        path.write_text(text)
        return path

    @cached_property
    def certificate(self) -> Path:
        """A self-signed certificate for 127.0.0.1, with its key."""
        path = self.make_path(".pem")
        command = "openssl req -x509 -newkey ed25519 -noenc -subj /CN=node"
        options = f"-addext subjectAltName=IP:127.0.0.1 -keyout {path} -out {path}"
        subprocess.run([*command.split(), *options.split()], check=True, capture_output=True)
        return path

    def reserve_address(self, unix: bool = False) -> str:
        if unix:
            return f"unix:{self.make_path('.sock')}"
        # A socket that is bound but not listening keeps the port from being reassigned.
        reservation = self.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{reservation.getsockname()[1]}"

    def start_server(self, address: str, cores: Sequence[int], command: Sequence[str]) -> Server:
        log = self.make_path(".log")
        with log.open("wb") as output:
            process = subprocess.Popen(pin_to_cores(cores, command), stdout=output, stderr=output)
        server = Server(address, process, log)
        self.callback(server.kill)
        return server

    def start_memcached(
        self, binary: str, address: str, cores: Sequence[int], *extra_flags: str
    ) -> Server:
        if address.startswith("unix:"):
            listen = ["-s", address.removeprefix("unix:")]
        else:
            host, port = parse_host_and_port(address)
            listen = ["-l", host, "-p", str(port)]
        user = ["-u", "root"] if os.geteuid() == 0 else []
        limits = ["-t", str(len(cores)), "-m", "1024", "-c", str(MAX_CONNECTIONS)]
        return self.start_server(address, cores, [binary, *listen, *user, *limits, *extra_flags])

    def start_nodes(self, binary: str, count: int, tls: bool = False) -> list[Server]:
        extra_flags = ["-Z", "-o", f"ssl_chain_cert={self.certificate}"] if tls else []
        extra_flags += ["-o", f"ssl_key={self.certificate}"] if tls else []
        nodes = [
            self.start_memcached(binary, self.reserve_address(), LOAD_CORE, *extra_flags)
            for _ in range(count)
        ]
        return [node.wait_until_listening() for node in nodes]
