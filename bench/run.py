"""Benchmarks mcsidecar. Tables go to standard output; the status is 1 if any measurement failed.

modes:
  peers         compared with twemproxy and, given --memcached-proxy, memcached's built-in proxy
  features      each route setting through each protocol, with small and large values
  scale         many nodes, routes, connections and keys in a multiget; two workers
  memcaslap     the ranking again, from an independent load generator
  stampede      an app's database load when keys expire or a node dies
  instructions  the sidecar's instructions per key, counted by callgrind
"""

import argparse
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Callable, Sequence, TypeVar

import instructions
import plot
import report
import stampede
import workloads
from measure import BenchmarkRunner
from servers import CORES, MeasurementError
from targets import Baseline, BenchmarkTarget, MemcachedProxy, Sidecar, Twemproxy
from workloads import Workload

BUILD = Path(__file__).resolve().parent.parent / "build"
Named = TypeVar("Named", Workload, stampede.Scenario, instructions.Workload)


def select_workloads(rows: Sequence[Named], names: Sequence[str] | None) -> list[Named]:
    known = {row.name: row for row in rows}
    if unknown := [name for name in names or [] if name not in known]:
        sys.exit(f"Unknown workload {unknown[0]}. This mode has: {', '.join(known)}")
    return [known[name] for name in names or known]


def get_names(rows: Sequence[Workload | BenchmarkTarget]) -> list[str]:
    return [row.name for row in rows]


def run_peers(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    idle = Workload("idle")
    selected = select_workloads([*workloads.PEERS, idle], options.workloads)
    if loads := [each for each in selected if each is not idle]:
        results = bench.run_rounds(loads, targets)
        report.print_figures(
            results, get_names(loads), get_names(targets), [*report.COMPARED_METRICS, "busy"]
        )
        peers = [each for each in targets if isinstance(each, (Twemproxy, MemcachedProxy))]
        sidecars = [each for each in targets if isinstance(each, Sidecar)]
        baselines = peers or sidecars[:1]
        for sidecar in sidecars:
            if sidecar not in baselines:
                report.print_ratios(results, get_names(loads), sidecar.name, get_names(baselines))
    if idle in selected:
        rows = []
        for each in targets:
            try:
                rows.append([each.name, f"{bench.measure_idle_cpu(each):.3f}"])
            except MeasurementError as error:
                bench.record_failure(f"idle, {each.name}", error)
                rows.append([each.name, "failed"])
        report.print_table("Idle", ["Proxy", "% of a core"], rows)


def run_features(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    features = select_workloads(workloads.FEATURES, options.workloads)
    columns = {
        f"{protocol}, {size}": f"{workloads.FEATURE_LOAD} {load} --protocol {protocol}"
        for size, load in workloads.FEATURE_SIZES.items()
        for protocol in workloads.PROTOCOLS
    }
    cases = [
        replace(feature, name=f"{feature.name}, {column}", load=f"{load} {feature.load}")
        for feature in features
        for column, load in columns.items()
    ]
    results = bench.run_rounds(cases, targets)
    for name in get_names(targets):
        for metric in ("cpu", "rate", "memory"):
            rows = (
                [
                    row,
                    *(
                        report.format_cell(results.get((f"{row}, {c}", name)), metric)
                        for c in columns
                    ),
                ]
                for row in get_names(features)
            )
            report.print_table(f"{name}: {report.METRICS[metric][0]}", ["Feature", *columns], rows)


def run_scale(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    loads = select_workloads(workloads.SCALE, options.workloads)
    results = bench.run_rounds(loads, targets)
    report.print_figures(results, get_names(loads), get_names(targets), list(report.METRICS))


def run_memcaslap(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    loads = select_workloads(workloads.CROSS_CHECK, options.workloads)
    results = bench.run_rounds(loads, targets)
    report.print_figures(results, get_names(loads), get_names(targets), ["rate", "cpu"])
    report.print_rankings(results, get_names(loads), get_names(targets))


def run_stampede(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    trials = stampede.run_scenarios(
        bench, select_workloads(stampede.SCENARIOS, options.workloads), targets
    )
    if options.plot:
        options.plot.write_text(plot.render_svg(trials))


def run_instructions(
    bench: BenchmarkRunner, targets: list[BenchmarkTarget], options: argparse.Namespace
) -> None:
    sidecars = [each for each in targets if isinstance(each, Sidecar)]
    if len(sidecars) != len(targets):
        sys.exit("The instructions mode measures only mcsidecar.")
    loads = select_workloads(instructions.WORKLOADS, options.workloads)
    instructions.run_workloads(bench, loads, sidecars, options.profiles)


# Each mode's function, its default targets and its default number of rounds.
Runner = Callable[[BenchmarkRunner, list[BenchmarkTarget], argparse.Namespace], None]
MODES: dict[str, tuple[Runner, str, int]] = {
    "peers": (run_peers, "mcsidecar twemproxy memcached-proxy", 3),
    "features": (run_features, "mcsidecar", 1),
    "scale": (run_scale, "mcsidecar", 3),
    "memcaslap": (run_memcaslap, "mcsidecar twemproxy memcached-proxy", 3),
    "stampede": (run_stampede, "mcsidecar twemproxy", 1),
    "instructions": (run_instructions, "mcsidecar", 1),
}


def parse_options() -> argparse.Namespace:
    def parse_names(text: str) -> list[str]:
        return list(dict.fromkeys(text.split(",")))

    def parse_count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be 1 or more")
        return int(text)

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("mode", nargs="?", choices=MODES, default="peers")
    add("-w", "--workloads", type=parse_names, metavar="A,B", help="rows of the mode's table (all)")
    add(
        "-c",
        "--targets",
        "--contestants",
        type=parse_names,
        metavar="A,B",
        help="of mcsidecar, twemproxy, memcached-proxy and"
        " no-nodes (a plain memcached instead of a proxy)",
    )
    add(
        "-r",
        "--rounds",
        type=parse_count,
        help="(3; 1 for features; stampede and instructions run once)",
    )
    add("-s", "--seconds", type=float, default=1, help="of each measurement (1)")
    add("--sidecar", action="append", metavar="PATH", help="repeat it to compare builds")
    add("--route", default="", metavar="YAML", help="more route settings, as in 'copies: 3'")
    add("--load", default="", metavar="OPTIONS", help="more mcload options, as in '--sets 0.5'")
    add("--node-binary", default="memcached", metavar="PATH")
    add("--memcached-proxy", metavar="PATH", help="a memcached built with --enable-proxy")
    add("--mcload", default=str(BUILD / "mcload"), metavar="PATH")
    add("--plot", type=Path, metavar="SVG", help="where the stampede mode writes its plot")
    add(
        "--profiles",
        type=Path,
        metavar="DIRECTORY",
        help="where the instructions mode keeps callgrind's profiles",
    )
    options = parser.parse_args()
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: {options.plot.parent} is not a directory")
    return options


def select_targets(options: argparse.Namespace, defaults: str) -> list[BenchmarkTarget]:
    builds = list(dict.fromkeys(options.sidecar or [str(BUILD / "mcsidecar")]))
    nutcracker = shutil.which("nutcracker") or "/usr/sbin/nutcracker"
    others = [
        Twemproxy("twemproxy", nutcracker),
        Baseline("no-nodes", options.node_binary),
    ]
    if options.memcached_proxy:
        others.append(MemcachedProxy("memcached-proxy", options.memcached_proxy))
    known = {each.name: [each] for each in others}
    known["mcsidecar"] = [
        Sidecar(path if len(builds) > 1 else "mcsidecar", path, options.route) for path in builds
    ]
    names = options.targets or [name for name in defaults.split() if name in known]
    for name in names:
        if name == "memcached-proxy" and name not in known:
            sys.exit("The target memcached-proxy needs --memcached-proxy PATH.")
        if name not in known:
            sys.exit(f"Unknown target {name}. See --help.")
    return [each for name in names for each in known[name]]


def main() -> None:
    options = parse_options()
    runner, default_targets, default_rounds = MODES[options.mode]
    targets = select_targets(options, default_targets)
    tool = "valgrind" if options.mode == "instructions" else options.mcload
    for program in [tool, options.node_binary, *(each.binary for each in targets)]:
        if not shutil.which(program):
            sys.exit(f"Cannot run {program}. `./dev bench` installs and builds what is needed.")
    if len(CORES) < 2 and options.mode != "instructions":
        sys.exit("The benchmark needs two cores: one for the proxy, one for the load and nodes.")
    # SIGTERM raises KeyboardInterrupt, so that stack unwinding stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, file_limit))

    rounds = options.rounds or default_rounds
    bench = BenchmarkRunner(
        options.mcload, options.node_binary, rounds, options.seconds, options.load
    )
    version = subprocess.check_output([options.node_binary, "-V"], text=True).strip()
    print(f"Nodes: {version}.")
    if options.mode not in ("stampede", "instructions"):
        print(f"Medians of {rounds} × {options.seconds:g} s; ± is half the range between rounds.")
    runner(bench, targets, options)
    if bench.failures:
        print("\n### Failures\n", *(f"- {each}" for each in bench.failures), sep="\n")
        sys.exit(1)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
