"""Markdown tables of medians. `±` is half the range between rounds, as a share of the median."""

from statistics import median
from typing import Iterable, Sequence

from measure import Sample

Results = dict[tuple[str, str], list[Sample]]

# Each metric's heading, and the function that selects the best of several values.
METRICS = {
    "rate": ("Keys/s", max),
    "cpu": ("CPU µs/key", min),
    "p50_us": ("p50 µs", min),
    "p99_us": ("p99 µs", min),
    "memory": ("Peak MiB", min),
    "busy": ("% of a core", min),
    "top_thread": ("Busiest thread's %", min),
}
COMPARED_METRICS = ["rate", "cpu", "p50_us", "p99_us", "memory"]


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for row in cells:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|")


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compute_median(samples: Sequence[Sample], metric: str) -> float:
    return median(sample[metric] for sample in samples)


def format_cell(samples: Sequence[Sample] | None, metric: str) -> str:
    if not samples:
        return "failed"
    value = compute_median(samples, metric)
    if len(samples) == 1 or value == 0:
        return format_number(value)
    values = [sample[metric] for sample in samples]
    return f"{format_number(value)} ±{(max(values) - min(values)) / 2 / value:.0%}"


def print_figures(
    results: Results, workloads: Sequence[str], names: Sequence[str], metrics: Sequence[str]
) -> None:
    rows = (
        [workload, name, *(format_cell(results.get((workload, name)), each) for each in metrics)]
        for workload in workloads
        for name in names
    )
    print_table("Figures", ["Workload", "Proxy", *(METRICS[each][0] for each in metrics)], rows)


def print_ratios(
    results: Results, workloads: Sequence[str], name: str, baselines: Sequence[str]
) -> None:
    def format_ratio(workload: str, metric: str) -> str:
        if any((workload, each) not in results for each in [name, *baselines]):
            return "failed"
        select_best = METRICS[metric][1]
        best = select_best(
            (results[workload, each] for each in baselines),
            key=lambda samples: compute_median(samples, metric),
        )
        # Round by round, since the machine's speed drifts more slowly than the proxies alternate.
        rounds = zip(results[workload, name], best)
        ratio = median(sample[metric] / baseline[metric] for sample, baseline in rounds)
        return f"{ratio:.2f}×"

    baseline_name = baselines[0] if len(baselines) == 1 else "the better peer on each measure"
    rows = (
        [workload, *(format_ratio(workload, each) for each in COMPARED_METRICS)]
        for workload in workloads
    )
    print_table(
        f"{name} ÷ {baseline_name}",
        ["Workload", *(METRICS[each][0] for each in COMPARED_METRICS)],
        rows,
    )


def print_rankings(results: Results, workloads: Sequence[str], names: Sequence[str]) -> None:
    def format_ranking(workload: str, metric: str) -> str:
        if any((workload, name) not in results for name in names):
            return "failed"
        values = {name: compute_median(results[workload, name], metric) for name in names}
        return ", ".join(sorted(names, key=lambda name: values[name], reverse=metric == "rate"))

    rows = ([each, format_ranking(each, "cpu"), format_ranking(each, "rate")] for each in workloads)
    print_table("Ranking, best first", ["Workload", "By CPU per key", "By keys/s"], rows)
