"""Takes measurements, each on fresh nodes and a fresh proxy, in alternating rounds."""

import json
import math
import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Iterator, Sequence

from servers import LOAD_CORE, BenchmarkEnvironment, MeasurementError, Server, pin_to_cores
from targets import BenchmarkTarget, Setup
from workloads import Workload

Sample = dict[str, float]
IDLE_SECONDS = 3
# Key sizes, value sizes, and the shares of sets (0) and gets (1).
MEMCASLAP_CONFIG = "key\n20 20 1\nvalue\n273 273 1\ncmd\n0 0.1\n1 0.9\n"


def run_load_command(command: Sequence[str], seconds: float) -> str:
    try:
        result = subprocess.run(
            pin_to_cores(LOAD_CORE, command),
            capture_output=True,
            errors="replace",
            timeout=seconds + 120,
        )
    except subprocess.TimeoutExpired as error:
        raise MeasurementError(f"{command[0]} did not finish") from error
    if result.returncode != 0:
        raise MeasurementError(
            result.stderr.strip() or f"{command[0]} exited with {result.returncode}"
        )
    return result.stdout


@dataclass
class BenchmarkRunner:
    mcload: str
    node_binary: str
    rounds: int
    seconds: float
    extra_load: str
    failures: list[str] = field(default_factory=list)

    def record_failure(self, label: str, error: Exception) -> None:
        self.failures.append(f"{label}: {error}")
        print(f"FAILED {self.failures[-1]}", file=sys.stderr)

    def run_rounds(
        self, workloads: Sequence[Workload], targets: Sequence[BenchmarkTarget]
    ) -> dict[tuple[str, str], list[Sample]]:
        """Returns samples by (workload, target). A pair that failed in any round has none."""
        samples = defaultdict(list)
        failed = set()
        for round_index in range(self.rounds):
            print(f"round {round_index + 1} of {self.rounds}", file=sys.stderr)
            first = round_index % len(targets)
            for workload in workloads:
                for target in [*targets[first:], *targets[:first]]:
                    pair = workload.name, target.name
                    try:
                        if pair not in failed:
                            samples[pair].append(self.take_sample(workload, target))
                    except MeasurementError as error:
                        self.record_failure(", ".join(pair), error)
                        failed.add(pair)
        return {pair: pair_samples for pair, pair_samples in samples.items() if pair not in failed}

    def take_sample(self, workload: Workload, target: BenchmarkTarget) -> Sample:
        with self.start_target(target, workload.setup) as (env, proxy):
            if workload.memcaslap:
                sample = self.run_memcaslap(env, proxy, workload.load)
            else:
                sample = self.run_mcload(proxy, f"{workload.load} {self.extra_load}", self.seconds)
            proxy.check_alive()
            threads = proxy.get_thread_cpu_seconds()
            return sample | {
                "rate": sample["keys"] / sample["seconds"],
                "cpu": sample["cpu_seconds"] / sample["keys"] * 1e6,
                "busy": sample["cpu_seconds"] / sample["seconds"] * 100,
                "top_thread": max(threads) / sum(threads) * 100,
                "memory": proxy.get_peak_memory_mib(),
            }

    def measure_idle_cpu(self, target: BenchmarkTarget) -> float:
        """Returns the percentage of a core that a proxy uses while idle, after some traffic."""
        with self.start_target(target, Setup()) as (_, proxy):
            self.run_mcload(proxy, "", 0.1)
            time.sleep(1)
            before = sum(proxy.get_thread_cpu_seconds())
            time.sleep(IDLE_SECONDS)
            proxy.check_alive()
            return (sum(proxy.get_thread_cpu_seconds()) - before) / IDLE_SECONDS * 100

    @contextmanager
    def start_target(
        self, target: BenchmarkTarget, setup: Setup
    ) -> Iterator[tuple[BenchmarkEnvironment, Server]]:
        with BenchmarkEnvironment() as env:
            nodes = env.start_nodes(self.node_binary, setup.nodes, setup.tls)
            proxy = target.start(env, nodes, setup)
            try:
                yield env, proxy
            except MeasurementError:
                proxy.check_alive()  # If the proxy crashed, reports that instead.
                raise

    def run_mcload(self, proxy: Server, load: str, seconds: float) -> Sample:
        options = f"--cpu-of {proxy.process.pid} --seconds {seconds} {load}".split()
        command = [self.mcload, "--server", proxy.address, *options]
        sample: Sample = json.loads(run_load_command(command, seconds))
        return sample

    def run_memcaslap(self, env: BenchmarkEnvironment, proxy: Server, load: str) -> Sample:
        config = env.write_file(".cnf", MEMCASLAP_CONFIG)
        options = f"-T 1 -w 1k --verify 1.0 -t {math.ceil(self.seconds)}s {load}".split()
        command = ["memcaslap", "-s", proxy.address, "-F", str(config), *options]
        before = sum(proxy.get_thread_cpu_seconds())
        output = run_load_command(command, self.seconds)
        proxy.check_alive()
        cpu = sum(proxy.get_thread_cpu_seconds()) - before
        counts = {name: int(n) for name, n in re.findall(r"^(\w+): (\d+)$", output, re.MULTILINE)}
        total = re.search(r"Run time: ([\d.]+)s Ops: ([1-9]\d*)", output)
        has_wrong_replies = any(counts.get(name) != 0 for name in ("get_misses", "verify_failed"))
        if not total or has_wrong_replies or not counts.get("cmd_get") or "ERROR" in output:
            raise MeasurementError(
                f"memcaslap saw wrong replies: {' '.join(output[-400:].split())}"
            )
        return {"keys": int(total[2]), "seconds": float(total[1]), "cpu_seconds": cpu}
