"""The figures of one search: its trials, learning curves and trade-offs, and what mattered."""

import itertools
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nas_benchmarks.reporting import curves, plots, points, trials
from nas_benchmarks.reporting.plots import FONT, Plot
from nas_benchmarks.reporting.points import ScoreScale
from nas_benchmarks.reporting.scores import Score, objective_name
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.values_figure import of_values
from nas_gym.goals import Integers, Status
from nas_gym.search.record import Record

_LABEL_ROOM = (0.075, 0.06)  # What a trial's number takes of a panel's width and height.


def _scatter(
    record: Record,
    indices: Integers,
    x: Floats,
    y: Floats,
    scale: ScoreScale,
    colour: str,
    ax: Axes,
) -> dict[str, Line2D]:
    """Draw those entries of the history, which have scores, at their entries of `x` and `y`."""
    history = record.history
    levels = record.about.fidelity.level(history["choices"])
    shorter = levels[indices] < levels[history["valid"]].max()
    over_limit = history["status"][indices] == Status.OVER_LIMIT
    return scale.scatter(ax, x[indices], y[indices], colour, over_limit, shorter)


def _draw_trials(record: Record, colour: str, ax: Axes) -> None:
    history = record.history
    indices = trials.evaluations(record)
    timed = record.trials or "simulate" in record.protocol
    axis = "seconds" if timed else curves.budget_axis({"": [record]})
    x = history[axis]
    score = history["score"]
    best = record.improving()
    good = indices[history["valid"][indices]]
    lines: dict[str, Line2D] = {}
    if len(good) or len(best):
        scale = ScoreScale(score[np.union1d(good, best)], record.sign, score[best[-1:]])
        lines |= _scatter(record, good, x, score, scale, colour, ax)
        scale.apply(ax)
    if len(best):
        steps = np.append(x[best], getattr(record, axis))
        so_far = scale.clipped(score[np.append(best, best[-1])])
        (lines["best so far"],) = ax.step(steps, so_far, where="post", color="black", linewidth=1)
    failed = indices[history["status"][indices] == Status.FAILED]
    lines |= points.failures(ax, x[failed], record.sign)
    ax.set_xlabel(plots.axis_name({"": [record]}, axis))
    ax.set_ylabel(plots.plain(Score.of(record).name()))
    plots.legend_of(ax, lines)


def _draw_importance(found: trials.Importance, colour: str, ax: Axes) -> None:
    top = dict(itertools.islice(found.shares.items(), 12))
    ax.barh(range(len(top)), [100 * share for share in top.values()], color=colour, height=0.6)
    ax.set_yticks(range(len(top)), [plots.plain(name, 24) for name in top])
    ax.set(xlabel="added error without it (% of the variance)", ylim=(max(len(top), 5) - 0.5, -0.5))
    ax.set_xlim(0, max(10, ax.get_xlim()[1]))
    ax.grid(False, axis="y")


def _joined(lines: Iterable[Floats]) -> Floats:
    """Return the points of several lines as those of one with gaps, which is quicker to draw."""
    return np.vstack([part for line in lines for part in (line, [math.nan, math.nan])])


def _draw_learning(record: Record, trainings: list[trials.Training], colour: str, ax: Axes) -> None:
    winners = [each for each in trainings if each.won]
    every = np.vstack([each.curve for each in trainings])
    kept = [each.curve[-1, 1] for each in winners]
    scale = ScoreScale(every[:, 1], record.sign, kept)
    longest = every[:, 0].max()
    stopped: dict[str, Any] = {"color": colour, "linewidth": 0.6, "alpha": 0.35}
    styles: dict[str, dict[str, Any]] = {
        "over the limit": {"color": points.OVER_LIMIT, "linewidth": 0.6},
        "trained for less": stopped | {"fillstyle": "none", "mew": 0.5},
        "trial": stopped | {"alpha": 0.35 if len(trainings) > 200 else 0.8},
        "failed": {"color": points.FAILED["color"], "linewidth": 0.6, "marker": "x", "mew": 1},
        "winner": {"color": points.WINNER, "linewidth": 1.8},
    }

    def kind(training: trials.Training) -> str:
        if training.won:
            return "winner"
        if training.status != Status.SCORED:
            return "failed" if training.status == Status.FAILED else "over the limit"
        return "trial" if training.curve[-1, 0] == longest else "trained for less"

    lines = {}
    for label, style in styles.items():
        if each := [training.curve for training in trainings if kind(training) == label]:
            x, y = _joined(each).T
            ends = np.flatnonzero(np.isnan(x)) - 1
            usual: dict[str, Any] = {"marker": "o", "ms": 3, "mew": 0, "markevery": ends.tolist()}
            many = len(x) > points.MOST_MARKERS
            (lines[label],) = ax.plot(x, y, rasterized=many, **usual | style)
    ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    plots.log_x(ax)
    scale.apply(ax)
    ax.set(xlabel="fidelity", ylabel=plots.plain(Score.of(record).name()))
    plots.legend_of(ax, dict(reversed(lines.items())))


def _number(ax: Axes, record: Record, indices: Integers, at: Floats, away: Floats) -> None:
    """Write the numbers of as many of those trials as fit, on the side that `away` points to."""
    ax.autoscale_view(scaley=False)
    places = (ax.transScale + ax.transLimits).transform(at)
    taken = np.zeros((0, 2))
    for index, point, place in zip(indices, at, places, strict=True):
        if (abs(taken - place) < _LABEL_ROOM).all(1).any():
            continue
        taken = np.vstack([taken, place])
        ax.annotate(
            trials.trial_number(record, index),
            point,
            tuple(2 * away),
            textcoords="offset points",
            fontsize=FONT - 1,
            ha="left" if away[0] > 0 else "right",
            va="bottom" if away[1] > 0 else "top",
        )


def draw_trade_off(record: Record, names: tuple[str, str], colour: str, ax: Axes) -> None:
    """Draw the first of two measures against the second, with any front and limit."""
    goal = record.goal
    columns = record.metrics | {"score": record.history["score"]}
    missing = np.full(len(columns["score"]), math.nan)
    y, x = (columns.get(name, missing) for name in names)
    signs = {limit.metric: limit.side for limit in goal.limits}
    signs |= dict(zip(goal.sought, goal.signs, strict=True))
    better = -np.array([signs[name] for name in reversed(names)])  # The way, along x and y.
    is_front = set(names) <= set(goal.objectives)
    best = record.front() if goal.objectives else record.ranking()[:1]
    shown = np.union1d(trials.longest_trainings(record), best)
    shown = shown[np.isfinite(x[shown]) & np.isfinite(y[shown])]
    ax.set_xlabel(plots.plain(objective_name(record, names[1])))
    ax.set_ylabel(plots.plain(objective_name(record, names[0])))
    if not len(shown):
        return
    is_staircase = is_front and len(goal.objectives) == 2
    lines = {}
    true = np.zeros((0, 2))
    if is_front and record.about.true_front:
        pair = [goal.objectives.index(name) for name in reversed(names)]
        true = (np.array(record.about.true_front)[::-1] * goal.signs)[:, pair]
    scale = ScoreScale(np.append(y[shown], true[:, 1]), better[1], np.append(y[best], true[:, 1]))
    if len(best):
        label = "front" if goal.objectives else "winner"
        order = best[::-1]
        style: dict[str, Any] = {"color": points.WINNER, "ms": 4, "linewidth": 1, "zorder": 3}
        line = "o-" if is_staircase else "o"
        (lines[label],) = ax.step(x[order], y[order], line, where="post", **style)
    lines |= _scatter(record, np.setdiff1d(shown, best), x, y, scale, colour, ax)
    if len(true):
        style = {"color": "black", "ms": 1.5, "linewidth": 0.8}
        line = "o:" if is_staircase else "o"
        (lines["true front"],) = ax.step(true[:, 0], true[:, 1], line, where="post", **style)
    for limit in goal.limits:
        if limit.metric == names[1]:
            lines["limit"] = ax.axvline(limit.bound, color="black", linestyle="--", linewidth=0.8)
            ax.update_datalim([(limit.bound, y[shown[0]])])
    ax.margins(x=0.1)
    ax.locator_params("x", nbins=5)
    plots.log_x(ax)
    scale.apply(ax)
    ends_first = np.concatenate([best[:1], best[1:][::-1]])
    _number(ax, record, ends_first, np.column_stack([x, y])[ends_first], better)
    plots.legend_of(ax, lines)


def trade_offs(record: Record, colour: str) -> dict[str, Plot]:
    """Return a figure for each further objective, and for each other metric that has a limit."""
    goal = record.goal
    first = goal.sought[0]
    limited = dict.fromkeys(limit.metric for limit in goal.limits)
    each = {"front": goal.sought[1:], "limit": [k for k in limited if k not in goal.sought]}
    best = "front" if goal.objectives else "winner"
    longest = ", each at its longest training" if record.about.fidelity else ""
    caption = f"The {best} among all trials{longest}. The numbers are those of the tables."
    found = {}
    for kind, names in each.items():
        for k, name in enumerate(names, 1):
            draw = partial(draw_trade_off, record, (first, name), colour)
            plot = Plot.of_panel(caption, draw, Score.of(record).mark)
            found[kind if k == 1 else f"{kind}-{k}"] = plot
    return found


def of_search(record: Record, colour: str, alone: bool) -> dict[str, Plot]:
    """Return a search's figures. One that is not `alone` in its report has fewer."""
    shown = "Every trial" if trials.is_whole(record) else "The trials that the record kept"
    mark = Score.of(record).mark
    found = {"trials": Plot.of_panel(f"{shown}.", partial(_draw_trials, record, colour), mark)}
    if not trials.is_whole(record):
        return found
    if mattered := trials.importance(record):
        when = trials.at_fidelity(mattered.fidelity)
        doubt = ", which is too little to trust this" if mattered.explained < 0.2 else ""
        caption = (
            f"Which choices mattered: how much worse the ranks of {mattered.architectures:,} "
            f"architectures{when} are predicted without each. "
            f"All together explain {mattered.explained:.0%} of the variance{doubt}. "
            "Interactions between choices are not counted."
        )
        found["choices"] = Plot.of_panel(caption, partial(_draw_importance, mattered, colour), mark)
    if not alone:
        return found
    trainings = trials.trainings(record) if record.about.fidelity else []
    if any(len(training.curve) > 1 for training in trainings):
        caption = (
            f"The learning curves of {len(trainings):,} architectures. "
            "Any score that is far worse than the rest is off the scale."
        )
        draw = partial(_draw_learning, record, trainings, colour)
        found["learning"] = Plot.of_panel(caption, draw, mark)
    if values := of_values(record, mattered, colour):
        found["values"] = values
    return found
