"""Tables with bootstrap intervals over photos, and the chart of accuracy against diversity."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import rich
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from rich.table import Table

from lab import Row

_RESAMPLES = 2000


def interval(values: ArrayLike) -> tuple[float, float]:
    """The 95% interval of their mean."""
    values = np.asarray(values)
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def print_table(title: str, rows: Mapping[str, Row]) -> dict[str, dict[str, str]]:
    """A difference is from the first row, on the same photos."""
    first, cells = next(iter(rows.values())), {}
    for name, row in rows.items():
        cells[name] = {
            score: f"{value:.{2 if score.startswith(('mBLEU', 'Div')) else 1}f}"
            for score, value in row["scores"].items()
        }
        for score, values in row["by_photo"].items():
            cells[name][score] = "{:.1f} ({:.1f} to {:.1f})".format(
                np.mean(values), *interval(values)
            )
            if row is not first:
                gaps = np.subtract(values, first["by_photo"][score])
                cells[name][f"{score}, difference"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(
                    gaps.mean(), *interval(gaps)
                )
    table = Table(title, *rows)
    for score in dict.fromkeys(score for row in cells.values() for score in row):
        table.add_row(score, *(row.get(score, "") for row in cells.values()))
    rich.print(table)
    return cells


def draw_trade_off(rows: Mapping[str, Row], file: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, row), marker in zip(rows.items(), "osD^", strict=False):
        _, likeness, oracle = zip(*row["curve"], strict=True)
        (line,) = axes.plot(likeness, oracle, marker=marker, label=name)
        for temperature, *point in row["curve"]:
            look = {"textcoords": "offset points", "fontsize": 7, "color": line.get_color()}
            axes.annotate(f"{temperature:g}", point, (4, 4), **look)
    axes.set(xlabel="mBLEU-4 (lower is more diverse)", ylabel="oracle CIDEr of 20 draws")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, title="Points are marked with their temperature.")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "manycap"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
