"""The panels that reports and the papers' figures are made of."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nas_benchmarks.reporting import stats
from nas_benchmarks.reporting.stats import Floats
from nas_gym.search.record import Record
from nas_gym.task import task_class

Groups = Mapping[str, list[Record]]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_NAMES = {"score": "validation score", "test": "test score", "regret": "validation regret"}


def styles() -> Iterator[dict[str, Any]]:
    for dashes in itertools.cycle(("-", "--", ":")):
        yield from ({"color": colour, "linestyle": dashes} for colour in _COLOURS)


def panels(rows: int, columns: int, width: float = 5.2) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, 0.75 * width * rows), layout="constrained")
    axes: list[Axes] = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(ax: Axes, labels: Mapping[str, object]) -> None:
    drawn = ax.legend(ax.get_lines(), list(labels), fontsize=8)
    for text in drawn.get_texts():
        text.set_parse_math(False)  # An agent's name is text, even with dollar signs in it.


def grid_for(groups: Groups, axis: str, points: int = 120) -> Floats:
    """Log-spaced, from where the first agent has a result in every seed to where the last ends."""
    starts = [
        max((r.history[axis][r.history["valid"]][0] for r in rs if r.score is not None), default=1)
        for rs in groups.values()
    ]
    end = max(getattr(record, axis) for records in groups.values() for record in records)
    start = max(min(starts), 1e-9)
    return np.geomspace(start, max(end, 2 * start), points)


def curves(groups: Groups, column: str, axis: str, grid: Floats) -> dict[str, Floats]:
    """Best-so-far curves, a row per seed that found anything."""
    found = {}
    for label, records in groups.items():
        records = [record for record in records if record.score is not None] or records
        found[label] = stats.best_so_far(records, column.replace("regret", "score"), axis, grid)
        if column == "regret":
            found[label] = records[0].sign * (
                stats.finals(records, "optimum")[:, None] - found[label]
            )
    return found


def _band(rows: Floats, level: float | None) -> tuple[Floats, Floats]:
    return (rows.mean(0), rows.std(0)) if level is None else stats.band(rows, level)


def draw_bands(ax: Axes, grid: Floats, values: Mapping[str, Floats], level: float | None) -> None:
    """Each mean, within its interval, or within one standard deviation if `level` is None."""
    for rows, style in zip(values.values(), styles(), strict=False):
        middle, half = _band(rows, level)
        ax.plot(grid, middle, **style)
        ax.fill_between(grid, middle - half, middle + half, color=style["color"], alpha=0.15, lw=0)
    legend(ax, values)


def draw_best(
    ax: Axes, groups: Groups, column: str, axis: str, level: float | None, log: bool = True
) -> None:
    grid = grid_for(groups, axis)
    if not log:
        grid = np.linspace(grid[0], grid[-1], 200)
    values = curves(groups, column, axis, grid)
    draw_bands(ax, grid, values, level)
    ax.set(xlabel=axis_name(groups, axis), ylabel=f"{_NAMES[column]} of the best so far")
    ax.set_xscale("log" if log else "linear")
    later = np.array([rows.mean(0)[len(grid) // 4 :] for rows in values.values()])
    low, high = np.nanmin(later, initial=np.inf), np.nanmax(later, initial=-np.inf)
    if log and column != "regret" and high > low:
        # The first few samples are poor and scattered, and would squash the differences.
        ends = [_band(rows[:, -1:], level)[1] for rows in values.values()]
        margin = 0.1 * (high - low) + np.nan_to_num(ends).max()  # One seed has no interval.
        ax.set_ylim(low - margin, high + margin)
    if column == "regret" and high > 0:  # Logarithmic, but with room for a regret of 0.
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(high) - 1), linscale=0.5)
        ax.set_ylim(bottom=max(0, low / 2))
        ax.yaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
        ax.yaxis.set_major_formatter("{x:g}")


def axis_name(groups: Groups, axis: str) -> str:
    if axis != "cost":
        return axis
    units = {task_class(records[0].protocol["task"]).cost_unit for records in groups.values()}
    return f"cost ({' or '.join(sorted(units))})"


def draw_final(ax: Axes, groups: Groups, column: str) -> None:
    """The cumulative distribution, over seeds, of the chosen architecture's score."""
    for records, style in zip(groups.values(), styles(), strict=False):
        values = np.sort(stats.finals(records, column))
        shares = np.linspace(0, 1, len(values) + 1)
        ax.step(np.append(values[0], values), shares, where="post", **style)
    ax.set(xlabel=f"final {_NAMES[column]}", ylabel="share of seeds at or below")
    legend(ax, groups)
