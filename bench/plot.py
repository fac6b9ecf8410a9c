"""Draws the stampede trials as an SVG: database load over time, one panel a scenario."""

from html import escape
from itertools import cycle, groupby
from typing import Iterator, Sequence

from stampede import BUCKET, Trial

WIDTH, PANEL = 820, 190
LEFT, RIGHT, TOP, BOTTOM = 70, 530, 36, 156
COLOURS = ["#777777", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"]


def render_text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def render_panel(trials: Sequence[Trial]) -> Iterator[str]:
    scenario = trials[0].scenario
    max_rows = max(max(trial.rows, default=0) for trial in trials) or 1
    yield render_text(LEFT, 20, f"{scenario.title}: database rows a second", 'font-weight="bold"')
    for fraction in (0, 0.5, 1):
        y = BOTTOM + (TOP - BOTTOM) * fraction
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>'
        yield render_text(
            LEFT - 6, y + 4, f"{max_rows * fraction / BUCKET:,.0f}", 'text-anchor="end"'
        )
    for second in range(int(scenario.seconds) + 1):
        x = LEFT + (RIGHT - LEFT) * second / scenario.seconds
        yield render_text(x, BOTTOM + 16, f"{scenario.wait + second:.0f}s", 'text-anchor="middle"')
    for index, (trial, colour) in enumerate(zip(trials, cycle(COLOURS))):
        points = " ".join(
            f"{LEFT + (RIGHT - LEFT) * (i + 0.5) / len(trial.rows):.0f},"
            f"{BOTTOM + (TOP - BOTTOM) * rows / max_rows:.0f}"
            for i, rows in enumerate(trial.rows)
        )
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        label = trial.label if trial.rows else f"{trial.label} (failed)"
        yield render_text(RIGHT + 14, TOP + 8 + 18 * index, label, f'fill="{colour}"')


def render_svg(trials: Sequence[Trial]) -> str:
    groups = [list(group) for _, group in groupby(trials, lambda trial: trial.scenario)]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{PANEL * len(groups)}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for i, group in enumerate(groups):
        lines += [f'<g transform="translate(0 {PANEL * i})">', *render_panel(group), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
