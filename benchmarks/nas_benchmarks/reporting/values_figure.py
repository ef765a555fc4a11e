"""One search's scores against the values of each choice, in a small panel for each."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nas_benchmarks.reporting import plots, points, trials
from nas_benchmarks.reporting.estimates import number
from nas_benchmarks.reporting.plots import FONT, Plot
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_gym.goals import Integers, Status
from nas_gym.search.record import Record

MOST_PANELS = 30
_MOST_COLUMNS = 6
_MOST_SLOTS = 8  # With more values, numbers go along an axis and names are chosen among.
_MOST_BINS = 5
_FEWEST_IN_A_BIN = 5
_LETTERS_ACROSS = 24  # Labels that have more than this together are slanted.
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread the points of a slot evenly.
# In inches. Matplotlib's own layout would take longer than all the rest of a report.
_PANEL = (1.35, 1.0)
_LEFT = 0.65
_GAP = 0.2
_ABOVE = 0.25
_BELOW = {False: 0.25, True: 0.55}  # By whether the labels are slanted.
_LEGEND = 0.35
_MEDIAN: dict[str, Any] = {"color": "black", "linewidth": 1}
_WINNER: dict[str, Any] = {"color": points.WINNER, "linewidth": 3, "alpha": 0.45, "zorder": 1}


class _Axis(NamedTuple):
    """Where a panel shows each value of its choice."""

    places: Floats  # By index, and NaN if it is left out. The last entry, for -1, is always NaN.
    ticks: dict[float, str]
    scale: str  # "slots", "linear" or "log".
    left_out: int = 0  # Values that were tried.

    @property
    def slanted(self) -> bool:
        widest = max(map(len, self.ticks.values()))
        return self.scale == "slots" and len(self.ticks) * widest > _LETTERS_ACROSS

    def spread(self, indices: Integers) -> Floats:
        """Return the place of each trial, such that those of one slot do not hide each other."""
        offsets = np.arange(len(indices)) * _GOLDEN % 1 - 0.5
        return self.places[indices] + (0.5 * offsets if self.scale == "slots" else 0)


def _axis_of(values: Sequence[Any], scale: str | None, tried: Integers) -> _Axis:
    """`tried` has the indices that are to be shown, the most wanted first."""
    if all(type(value) in (int, float) for value in values) and len(set(values)) > _MOST_SLOTS:
        places = np.array(values, float)
        is_log = scale == "log" if scale else 0 < 100 * places.min() <= places.max()
        along = np.log(places) if is_log else places
        off_centre = abs((along - along.min()) / np.ptp(along) - 0.5)
        central = np.flatnonzero(off_centre <= max(0.1, off_centre.min())).tolist()
        middle = min(central, key=lambda k: (len(_tick(values[k]).strip("-0.")), off_centre[k]))
        ticks = {
            places[k]: _tick(values[k]) for k in (int(along.argmin()), middle, int(along.argmax()))
        }
        return _Axis(np.append(places, math.nan), ticks, "log" if is_log else "linear")
    keys = list(map(repr, values))  # A value may be listed twice.
    shown = dict(zip(keys, values, strict=True))
    left_out = 0
    if len(shown) > _MOST_SLOTS:
        wanted = list(dict.fromkeys(keys[k] for k in tried.tolist() if k >= 0))
        left_out = len(wanted[_MOST_SLOTS:])
        shown = {key: shown[key] for key in shown if key in wanted[:_MOST_SLOTS]}
    slots = {key: slot for slot, key in enumerate(shown)}
    places = np.array([*(slots.get(key, math.nan) for key in keys), math.nan])
    ticks = {slots[key]: plots.plain(trials.value_text(shown[key]), 14) for key in shown}
    return _Axis(places, ticks, "slots", left_out)


def _tick(value: float) -> str:
    return number(value, 5 if isinstance(value, int) else 3)


def _medians(axis: _Axis, indices: Integers, scores: Floats) -> Floats:
    """Return the points of a level line at the median of each slot, or of each run of values."""
    x = axis.places[indices]
    order = np.argsort(x, kind="stable")[: np.isfinite(x).sum()]
    if axis.scale == "slots":
        groups = [order[x[order] == slot] for slot in axis.ticks]
        margin = 0.35
    else:
        bins = min(_MOST_BINS, len(order) // _FEWEST_IN_A_BIN)
        groups = np.array_split(order, bins) if bins > 1 else []
        margin = 0
    line = []
    for group in filter(len, groups):
        median = np.median(scores[group])
        line += [(x[group[0]] - margin, median), (x[group[-1]] + margin, median), (math.nan,) * 2]
    return np.reshape(line, (-1, 2))


class _Grid:
    def __init__(self, record: Record, compared: trials.Compared, names: list[str]) -> None:
        self._record = record
        self._compared = compared
        history = record.history
        failed = history["choices"][history["status"] == Status.FAILED]
        self._failed = np.unique(trials.architectures(record, failed), axis=0)
        self._winner = trials.architectures(record, history["choices"][record.ranking()[:1]])
        self._scale = points.ScoreScale(compared.scores, record.sign)
        best_first = compared.architectures[np.argsort(-record.sign * compared.scores)]
        tried = np.vstack([self._winner, best_first, self._failed])
        about = record.about
        self.axes = {
            name: _axis_of(values, about.scales.get(name), tried[:, column])
            for column, (name, values) in enumerate(about.choices.items())
            if name in names
        }

    def figure(self, colour: str) -> Figure:
        names = list(self.axes)
        columns = math.ceil(len(names) / math.ceil(len(names) / _MOST_COLUMNS))
        rows = [names[start : start + columns] for start in range(0, len(names), columns)]
        below = [_BELOW[any(self.axes[name].slanted for name in row)] for row in rows]
        width = max(plots.WIDTH, _LEFT + columns * (_PANEL[0] + _GAP))
        step = (width - _LEFT) / columns
        score = Score.of(self._record)
        height = (1 + len(rows)) * _ABOVE + len(rows) * _PANEL[1] + sum(below) + _LEGEND
        figure = Figure(figsize=(width, height))
        drawn: dict[str, Line2D] = {}
        top = height - _ABOVE
        for row, room in zip(rows, below, strict=True):
            top -= _ABOVE + _PANEL[1]
            for column, name in enumerate(row):
                left = _LEFT + column * step
                box = (left / width, top / height, (step - _GAP) / width, _PANEL[1] / height)
                ax = figure.add_axes(box)
                drawn |= self._draw(ax, name, colour)
                self._label(ax, name, is_first=column == 0)
            top -= room
        # The name of the score is too long to stand beside one row.
        title = plots.plain(score.name()) + trials.at_fidelity(self._compared.fidelity)
        if score.mark:
            title += f"\n({plots.plain(score.mark)})"
        figure.suptitle(title, x=0.1 / width, y=1 - 0.04 / height, ha="left", fontsize=FONT)
        across = len(drawn) if columns > 3 else 3
        figure.legend(drawn.values(), drawn, loc="lower center", ncols=across, **plots.LEGEND)
        return figure

    def _draw(self, ax: Axes, name: str, colour: str) -> dict[str, Line2D]:
        """Return the lines that have any points, by their label."""
        axis = self.axes[name]
        column = list(self._record.about.choices).index(name)
        compared = self._compared
        indices = compared.architectures[:, column]
        x = axis.spread(indices)
        lines = self._scale.scatter(ax, x, compared.scores, colour, compared.over_limit)
        lines |= points.failures(ax, axis.spread(self._failed[:, column]), self._record.sign)
        medians = _medians(axis, indices, self._scale.clipped(compared.scores))
        if len(medians):
            (lines["median"],) = ax.plot(*medians.T, **_MEDIAN)
        for place in filter(math.isfinite, axis.places[self._winner[:, column]]):
            lines["the winner's value"] = ax.axvline(place, **_WINNER)
        return lines

    def _label(self, ax: Axes, name: str, is_first: bool) -> None:
        axis = self.axes[name]
        low = min(axis.ticks)
        high = max(axis.ticks)
        if axis.scale == "log":
            ax.set_xscale("log")
            ax.xaxis.set_minor_locator(ticker.NullLocator())
            ax.set_xlim(low / (high / low) ** 0.05, high * (high / low) ** 0.05)
        else:
            margin = 0.5 if axis.scale == "slots" else 0.05 * (high - low)
            ax.set_xlim(low - margin, high + margin)
        ax.tick_params(labelsize=FONT - 1, length=2, pad=1.5)
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(list(axis.ticks), axis.ticks.values(), **(slant if axis.slanted else {}))
        if axis.scale != "slots":  # Centred, the ends' labels would run into the next panel's.
            labels = ax.get_xticklabels()
            labels[0].set_horizontalalignment("left")
            labels[-1].set_horizontalalignment("right")
        more = f" ({axis.left_out} more)" if axis.left_out else ""
        ax.set_title(plots.plain(name, 24 - len(more)) + more, fontsize=FONT, y=1, pad=3)
        ax.spines[["top", "right"]].set_visible(False)
        self._scale.apply(ax)
        ax.yaxis.set_visible(is_first)  # Ticks take most of the time of a panel.


def of_values(record: Record, mattered: trials.Importance | None, colour: str) -> Plot | None:
    """Return the figure, unless no two architectures can be compared."""
    compared = trials.compared(record)
    if len(compared.scores) < 2:
        return None
    columns = zip(record.about.choices.items(), compared.architectures.T, strict=False)
    names = [name for (name, values), tried in columns if len(values) > 1 and tried.max() >= 0]
    when = trials.at_fidelity(compared.fidelity)
    caption = f"The scores of {len(compared.scores):,} architectures{when}, against each choice."
    if when:
        caption += " That is the highest that most of them reached."
    if record.about.switches:
        caption += " A panel has only those in which its choice had an effect."
    if len(names) > MOST_PANELS:
        which = f"the first {MOST_PANELS}"
        if mattered:
            names.sort(key=list(mattered.shares).index)
            which = f"the {MOST_PANELS} that mattered most"
        caption += f" Of {len(names):,} choices, these are {which}."
    grid = _Grid(record, compared, names[:MOST_PANELS])
    if any(axis.left_out for axis in grid.axes.values()):
        caption += f" Of more than {_MOST_SLOTS} names, it has those with the best scores."
    return Plot(caption, partial(grid.figure, colour))
