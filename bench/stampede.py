"""Database load when cached keys expire or are lost, with and without a proxy.

200 app workers run in 4 pods, each pod with its own proxy, over three nodes.
"""

import asyncio
import math
import os
import random
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import AsyncIterator, Sequence

from app import CacheConnection, Database, Worker, serve_pages
from measure import BenchmarkRunner
from report import format_number, print_table
from servers import LOAD_CORE, BenchmarkEnvironment, MeasurementError, Server
from targets import BenchmarkTarget, Setup, Sidecar

PODS = 4
WORKERS = 200
BUCKET = 0.1  # Seconds over which the peak is taken.


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    mitigation: str  # The route setting that addresses this scenario.
    keys: int = 1
    ttl: int = 3600
    keys_per_page: int = 1
    pages_per_second: int = 4000
    wait: float = 0  # Seconds between writing the keys and measuring.
    seconds: float = 3.5
    kill_after: float | None = None
    rows_per_second: int = 2000
    query_seconds: float = 0.05


SCENARIOS = [
    Scenario("hot-key", "One hot key expires", "stampede: {serve_stale: 30s}", ttl=2),
    Scenario(
        "mass-expiry",
        "100,000 keys written together expire",
        "ttl_jitter: 10%",
        keys=100_000,
        ttl=60,  # The minimum TTL that jitter applies to.
        keys_per_page=100,
        pages_per_second=800,
        wait=52,
        seconds=14,
        rows_per_second=30_000,
        query_seconds=0.005,
    ),
    Scenario("node-death", "A hot key's node dies", "copies: 3", kill_after=1),
]


@dataclass
class Trial:
    scenario: Scenario
    label: str
    target: BenchmarkTarget | None
    route: str = ""
    rows: list[int] = field(default_factory=list)  # Database rows requested per bucket.
    latencies: list[float] = field(default_factory=list)


def make_trials(scenario: Scenario, targets: Sequence[BenchmarkTarget]) -> list[Trial]:
    trials = [Trial(scenario, "direct", None)]
    for each in targets:
        trials.append(Trial(scenario, each.name, each))
        if isinstance(each, Sidecar):
            trials.append(
                Trial(scenario, f"{each.name}, {scenario.mitigation}", each, scenario.mitigation)
            )
    return trials


@asynccontextmanager
async def start_cluster(
    trial: Trial, node_binary: str
) -> AsyncIterator[tuple[list[Server], list[Worker]]]:
    with BenchmarkEnvironment() as env:
        nodes = env.start_nodes(node_binary, 3)
        proxies = []
        if trial.target:
            setup = Setup(route=trial.route)
            proxies = [trial.target.start(env, nodes, setup) for _ in range(PODS)]
        pods = [[proxy] for proxy in proxies] or [nodes]
        workers = [Worker([each.address for each in pods[i % len(pods)]]) for i in range(WORKERS)]
        for worker in workers:
            env.callback(worker.close)
        yield nodes, workers
        # The app treats errors as misses, so a proxy crash would otherwise go undetected.
        for proxy in proxies:
            proxy.check_alive()


async def find_node_with_key(key: bytes, nodes: Sequence[Server]) -> Server:
    for node in nodes:
        connection = CacheConnection(node.address)
        hits = await connection.get([key])
        connection.close()
        if hits:
            return node
    raise MeasurementError("no node stores the hot key")


async def run_trial(trial: Trial, node_binary: str) -> None:
    scenario = trial.scenario
    keys = [b"item:%d" % i for i in range(scenario.keys)]
    rng = random.Random(1)
    async with start_cluster(trial, node_binary) as (nodes, workers):
        for worker in workers:  # Opens its connections before latency is measured.
            await worker.store([b"hello:%d" % i for i in range(4)], 0)
        write_time = time.monotonic()
        step = math.ceil(len(keys) / 500)
        chunks = (keys[i::step] for i in range(step))
        if sum([await workers[0].store(chunk, scenario.ttl) for chunk in chunks]) != len(keys):
            raise MeasurementError("the keys were not all stored")
        if scenario.kill_after is not None:
            failed_node = await find_node_with_key(keys[0], nodes)
            asyncio.get_running_loop().call_later(scenario.kill_after, failed_node.process.kill)
        await asyncio.sleep(write_time + scenario.wait - time.monotonic())

        database = Database(scenario.rows_per_second, scenario.query_seconds)
        start_time = time.monotonic()
        latencies = await serve_pages(
            workers,
            database,
            lambda: list(set(rng.choices(keys, k=scenario.keys_per_page))),
            scenario.pages_per_second,
            scenario.seconds,
        )
    trial.latencies = sorted(latencies)
    trial.rows = [0] * round(scenario.seconds / BUCKET)
    for arrival_time, rows in database.arrivals:
        if (bucket := int((arrival_time - start_time) / BUCKET)) < len(trial.rows):
            trial.rows[bucket] += rows


async def run_trials(bench: BenchmarkRunner, trials: Sequence[Trial]) -> None:
    """Overlaps the trials' waits, but lets only one write or serve at a time."""

    async def try_trial(trial: Trial) -> None:
        label = f"{trial.scenario.name}, {trial.label}"
        print(label, file=sys.stderr)
        try:
            await run_trial(trial, bench.node_binary)
        except MeasurementError as error:
            bench.record_failure(label, error)

    for trial in trials:
        if not trial.scenario.wait:
            await try_trial(trial)
    waiting = [trial for trial in trials if trial.scenario.wait]
    while waiting:
        scenario = waiting[0].scenario
        slot = scenario.seconds + 1
        tasks: list[asyncio.Task[None]] = []
        # A group has all written its keys before its first member starts serving.
        while waiting and len(tasks) * slot < scenario.wait:
            tasks.append(asyncio.create_task(try_trial(waiting.pop(0))))
            await asyncio.sleep(slot)
        await asyncio.gather(*tasks)


def run_scenarios(
    bench: BenchmarkRunner, scenarios: Sequence[Scenario], targets: Sequence[BenchmarkTarget]
) -> list[Trial]:
    def format_results(trial: Trial) -> list[str]:
        if not trial.latencies:
            return ["failed"] * 5
        pages = len(trial.latencies)
        counts = [sum(trial.rows), max(trial.rows) / BUCKET, pages]
        delays = [trial.latencies[int(pages * 0.99)], trial.latencies[-1]]
        return [f"{count:,.0f}" for count in counts] + [
            format_number(each * 1e3) for each in delays
        ]

    os.sched_setaffinity(0, LOAD_CORE)
    trials = [trial for scenario in scenarios for trial in make_trials(scenario, targets)]
    asyncio.run(run_trials(bench, trials))
    print_table(
        "Database load and page latency",
        ["Scenario", "Through", "Rows loaded", "Peak rows/s", "Pages", "p99 ms", "Worst ms"],
        ([trial.scenario.title, trial.label, *format_results(trial)] for trial in trials),
    )
    return trials
