"""Real memcached and sidecar processes."""

import os
import re
import signal
import subprocess
from pathlib import Path

import yaml

from .client import Client, connect
from .concurrency import wait_until

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("MCSIDECAR", ROOT / "build/mcsidecar")).resolve()
# Set by `./dev sanitize`. A sanitizer's own memory makes the resident size meaningless.
SANITIZED = bool(os.environ.get("MCSIDECAR_SANITIZED"))


class Endpoint:
    """A server of the memcached protocol at `address`."""

    def __init__(self, address):
        self.address = address
        self._clients = []

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def connect(self, **options):
        """Returns a new Client, which is closed at the end of the test."""
        client = Client(self.address, **options)
        self._clients.append(client)
        return client

    def get_stats(self, group=""):
        with Client(self.address) as client:
            return client.get_stats(group)

    def close(self):
        for client in self._clients:
            client.close()


class Server(Endpoint):
    def __init__(self, address, command, log_path):
        super().__init__(address)
        self.command = [str(argument) for argument in command]
        self.log_path = log_path
        self.process = None

    def start(self):
        """Starts the process, or restarts it at the same address, and waits until it listens."""
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.wait_until_listening(self.address)

    def wait_until_listening(self, address):
        wait_until(lambda: self._is_listening(address), timeout=30, interval=0.003)

    def _is_listening(self, address):
        assert (
            self.process.poll() is None
        ), f"{self.command} exited during start-up:\n{self.read_log()}"
        try:
            connect(address, 5).close()
        except (ConnectionRefusedError, FileNotFoundError):
            return False
        return True

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        """A sidecar logs asynchronously, so a line can appear after the effect that it reports."""
        wait_until(lambda: text in self.read_log())

    def _read_status_field(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return re.search(rf"^{field}:\s+(\S+)", status, re.MULTILINE)[1]

    def get_resident_memory(self):
        """Returns the current resident set size in bytes."""
        return int(self._read_status_field("VmRSS")) * 1024

    def get_peak_memory(self):
        return int(self._read_status_field("VmHWM")) * 1024

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        self.resume()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        self.kill()
        self.start()


class Node(Server):
    """A memcached process. Placement hashes `name`, so it does not depend on the port."""

    def __init__(self, name, address, flags, directory):
        if address.startswith("unix:"):
            listen = ["-s", address.removeprefix("unix:")]
        else:
            host, _, port = address.rpartition(":")
            listen = ["-l", host.strip("[]"), "-p", port]
        user = ["-u", "root"] if os.geteuid() == 0 else []
        command = ["memcached", *listen, *user, "-U", "0", "-t", "1", *flags]
        super().__init__(address, command, directory / f"{name}.log")
        self.name = name

    def get(self, key):
        with Client(self.address) as client:
            return client.get(key)

    def get_many(self, keys):
        with Client(self.address) as client:
            return client.get_many(keys)

    def get_ttl(self, key):
        with Client(self.address) as client:
            return client.get_ttl(key)

    def close(self):
        super().close()
        self.kill()


class Sidecar(Server):
    """An mcsidecar. Unless the test kills it, it must run until teardown and exit with 0."""

    def __init__(self, name, address, settings, arguments, directory, launcher=()):
        self.name = name
        self.config_path = directory / f"{name}.yaml"
        if settings is not None:
            self.write_config(settings)
            arguments = ["--config", self.config_path, *arguments]
        super().__init__(address, [*launcher, BINARY, *arguments], directory / f"{name}.log")

    def write_config(self, settings):
        """Replaces the configuration file atomically."""
        temporary_path = self.config_path.with_suffix(".tmp")
        temporary_path.write_text(yaml.safe_dump(settings, sort_keys=False))
        temporary_path.replace(self.config_path)

    def reload(self, settings):
        """Applies `settings` by SIGHUP, keeping the listen address, and waits for the reload."""
        reload_count = self.get_stats()["proxy_config_reloads"]
        self.write_config({"listen": self.address, **settings})
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.get_stats()["proxy_config_reloads"] > reload_count, interval=0.001)

    def stop(self):
        status = super().stop()
        assert status == 0, f"{self.name} exited with {status}:\n{self.read_log()}"
        return status

    def close(self):
        super().close()
        if self.process:
            self.stop()
