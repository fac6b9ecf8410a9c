"""The log's formats and limits, and the sidecar's behaviour when standard error is blocked."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import BINARY, make_config, wait_until
from support.admin import AdminPort
from support.cluster_helpers import find_keys_on_node, measure_seconds, populate_keys

TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


class LogPipe:
    """A named pipe for a sidecar's standard error, which the test can fill and drain."""

    def __init__(self, env):
        self.path = env.directory / "stderr"
        os.mkfifo(self.path)
        self.pipe = env.enter_context(open(self.path, "r+b", buffering=0))
        os.set_blocking(self.pipe.fileno(), False)
        self.launcher = ["sh", "-c", 'exec "$@" 2>"$0"', self.path]
        self.received = b""

    def fill(self):
        with suppress(BlockingIOError):
            while True:
                os.write(self.pipe.fileno(), b"\n" * 4096)

    def read_lines(self):
        """Drains the pipe, and returns every non-empty line received so far."""
        self.received += self.pipe.readall() or b""
        return [line for line in self.received.decode().splitlines() if line]

    def wait_for_text(self, text):
        wait_until(lambda: any(text in line for line in self.read_lines()))


def start_sidecar_with_pipe(env, settings, log_pipe):
    admin = AdminPort(env.reserve_address())
    return env.start_sidecar(settings, "--admin", admin.address, launcher=log_pipe.launcher), admin


def reload_invalid_config(sidecar, settings):
    failure_count = sidecar.get_stats()["proxy_config_reload_fails"]
    sidecar.write_config(settings)
    sidecar.process.send_signal(signal.SIGHUP)
    wait_until(lambda: sidecar.get_stats()["proxy_config_reload_fails"] > failure_count)


def test_blocked_stderr_delays_no_request_health_check_reload_or_exit(env):
    failing_node, healthy_node = nodes = env.start_nodes(2)
    log_pipe = LogPipe(env)
    log_pipe.fill()
    sidecar, admin = start_sidecar_with_pipe(env, make_config(nodes), log_pipe)
    client = sidecar.connect()
    keys = populate_keys(client, "key:", 50)
    healthy_keys = find_keys_on_node(healthy_node, keys)

    failing_node.kill()
    wait_until(
        lambda: client.get_many(keys)
        and admin.scrape_metrics()("node_up", node=failing_node.name) == 0
    )
    assert list(client.get_many(keys)) == healthy_keys
    sidecar.reload(make_config(nodes, max_connections=77))
    assert admin.get_status_code("/live") == 200
    assert measure_seconds(sidecar.stop) < 5
    assert log_pipe.read_lines() == []


def test_full_queue_drops_and_counts_the_oldest_lines(env):
    settings = make_config(env.start_nodes(1))
    log_pipe = LogPipe(env)
    sidecar, admin = start_sidecar_with_pipe(env, settings, log_pipe)
    log_pipe.wait_for_text("listening on")
    assert admin.scrape_metrics()("log_lines_dropped_total") == 0

    log_pipe.fill()
    reload_count, errors_per_reload = 10, 150
    for reload_index in range(reload_count):
        unknown_keys = {f"unknown-{reload_index}-{index}": 1 for index in range(errors_per_reload)}
        reload_invalid_config(sidecar, {**settings, **unknown_keys})
    dropped_count = admin.scrape_metrics()("log_lines_dropped_total")
    assert dropped_count > 0

    log_pipe.wait_for_text(f"unknown-{reload_count - 1}-{errors_per_reload - 1}")
    lines = [line for line in log_pipe.read_lines() if "unknown key" in line]
    assert len(lines) + dropped_count == reload_count * errors_per_reload
    assert all(re.match(f"{TIMESTAMP} error reload refused", line) for line in lines)


def test_lines_written_to_a_closed_pipe_are_counted_as_dropped(env):
    settings = make_config(env.start_nodes(1))
    log_pipe = LogPipe(env)
    sidecar, admin = start_sidecar_with_pipe(env, settings, log_pipe)
    log_pipe.wait_for_text("listening on")
    log_pipe.pipe.close()
    sidecar.reload(settings)
    wait_until(lambda: admin.scrape_metrics()("log_lines_dropped_total") > 0)
    assert sidecar.connect().set("key", "value") == b"STORED"


@pytest.mark.parametrize(
    "log_format, pattern",
    [
        ("text", f"{TIMESTAMP} info stopping"),
        ("json", f'{{"time":"{TIMESTAMP}","level":"info","message":"stopping"}}'),
    ],
)
def test_last_line_is_flushed_at_exit(env, log_format, pattern):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1), log={"format": log_format}))
    sidecar.stop()
    assert re.fullmatch(pattern, sidecar.read_log().splitlines()[-1])


def test_startup_error_is_printed_after_the_earlier_lines(env):
    node, admin_address = env.start_node(), env.reserve_address()
    command = [BINARY, "--node", env.reserve_address(), "--admin", admin_address]
    result = subprocess.run([*command, "--listen", node.address], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-2].endswith(f"admin port on http://{admin_address}")
    assert result.stderr.splitlines()[-1].startswith(f"mcsidecar: cannot listen on {node.address}")


@pytest.mark.parametrize("cause", ["address in use", "invalid configuration"])
def test_startup_error_exits_while_stderr_is_blocked(env, cause):
    log_pipe = LogPipe(env)
    log_pipe.fill()
    listen = env.start_node().address if cause == "address in use" else "no-port"
    command = [*log_pipe.launcher, BINARY, "--node", env.reserve_address(), "--listen", listen]
    assert subprocess.run(command, timeout=10).returncode == 1


def test_long_message_is_truncated_at_a_character_boundary(env):
    settings = make_config(env.start_nodes(1), log={"format": "json"})
    sidecar = env.start_sidecar(settings)
    # The error for an unknown pool lists these names, which total 6 kB.
    pools = {f"{index}{'商' * 80}": settings["pools"]["main"] for index in range(25)}
    reload_invalid_config(sidecar, {"pools": pools, "routes": [{"prefix": "", "pool": "absent"}]})
    sidecar.stop()
    messages = [json.loads(line)["message"] for line in sidecar.read_log().splitlines()]
    (message,) = [message for message in messages if "unknown pool" in message]
    assert 4090 < len(message.encode()) <= 4096
    assert message.endswith("...") and "\\x" not in message


def test_log_thread_does_not_wake_while_idle(env):
    sidecar = env.start_sidecar(make_config(env.start_nodes(1)))
    sidecar.wait_for_log("listening on")
    threads = Path(f"/proc/{sidecar.process.pid}/task").iterdir()
    (thread,) = [path for path in threads if (path / "comm").read_text() == "log-writer\n"]

    def get_context_switch_counts():
        return re.findall(r"ctxt_switches:\s+(\d+)", (thread / "status").read_text())

    time.sleep(0.5)
    initial_counts = get_context_switch_counts()
    time.sleep(2)
    assert get_context_switch_counts() == initial_counts
