"""The panels that figures are made of. Each is as wide as one column of a paper."""

import math
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nas_benchmarks.reporting import curves, fairness, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.scores import STAND_IN, Score
from nas_benchmarks.reporting.stats import Floats

Styles = Mapping[str, dict[str, Any]]
WIDTH = 3.3  # Inches.
FONT = 8  # Points.
# Okabe and Ito's colours and four of Tol's, for colour-blind readers, each with its usual agent.
_COLOURS = {
    "random": "#555555",
    "bayes": "#0072b2",
    "evolution": "#d55e00",
    "reinforce": "#009e73",
    "evo-nas": "#cc79a7",
    "pqt": "#e69f00",
    "local": "#56b4e9",
    "ppo": "#999933",
    "nsga2": "#882255",
    "asha": "#332288",
    "meta-rl": "#44aa99",
}
_DASHES = ("-", "--", ":", "-.")
LEGEND: dict[str, Any] = {
    "fontsize": FONT - 1,
    "frameon": False,
    "columnspacing": 1,
    "handlelength": 1.6,
    "handletextpad": 0.5,
    "borderpad": 0,
}


class Plot(NamedTuple):
    """A figure that is drawn only when it is asked for."""

    caption: str
    figure: Callable[[], Figure]

    @classmethod
    def of_panel(cls, caption: str, draw: Callable[[Axes], None], corner: str) -> "Plot":
        """Return the plot of one panel, with any text to `mark` it with."""

        def drawn() -> Figure:
            figure, ax = panel()
            draw(ax)
            if corner:
                mark(figure, corner)
            return figure

        return cls(caption, drawn)


def styles_of(labels: Iterable[str], drawn: Iterable[Figure] = ()) -> Styles:
    """An agent's colour is the one it was `drawn` in, or else by its name, if that one is free."""
    usual = list(_COLOURS)
    colours = list(_COLOURS.values())
    names = dict.fromkeys(labels)
    lines = (line for figure in drawn for ax in figure.axes for line in ax.get_lines())
    used = {str(line.get_label()): str(line.get_color()) for line in lines}
    slots = {k: colours.index(used[k]) for k in names if used.get(k) in colours}
    for name in sorted(set(names) - set(slots), key=lambda name: (name not in usual, name)):
        wanted = usual.index(name) if name in usual else zlib.crc32(name.encode(errors="replace"))
        count = len(colours)
        tries = (
            lap * count + (wanted + k) % count for lap in range(len(names)) for k in range(count)
        )
        slots[name] = next(slot for slot in tries if slot not in slots.values())
    each = {name: divmod(slots[name], len(colours)) for name in names}
    return {
        label: {"color": colours[k], "linestyle": _DASHES[(lap + (k > 5)) % len(_DASHES)]}
        for label, (lap, k) in each.items()
    }


def plain(text: str, most: int = 44) -> str:
    """Return a user's text, short enough to fit, and never read as a formula."""
    text = "".join(c if c.isprintable() else " " for c in text)
    if len(text) > most:
        start = most * 5 // 9
        text = f"{text[:start]}…{text[start + 1 - most :]}"
    return text.replace("$", r"\$")


def panel(title: str = "", height: float = 2.4) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    ax = figure.add_subplot()
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT)
    ax.ticklabel_format(useOffset=False, scilimits=(-3, 5))
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(FONT)
        axis.get_offset_text().set_fontsize(FONT)
    ax.set_title(plain(title), fontsize=FONT + 1)
    return figure, ax


def mark(figure: Figure, text: str) -> None:
    """Say in the figure's corner what its scores must not be taken for."""
    if not figure.axes[0].get_title():
        figure.set_figheight(figure.get_figheight() + 0.17)
    figure.axes[0].set_title(plain(text), loc="right", fontsize=FONT - 1, fontstyle="italic")


def mark_stand_in(figure: Figure) -> None:
    mark(figure, STAND_IN)


def legend(ax: Axes, labels: Iterable[str]) -> None:
    """Label the panel's lines in order, underneath it."""
    legend_of(ax, dict(zip(labels, ax.get_lines(), strict=False)))


def legend_of(ax: Axes, lines: Mapping[str, Line2D]) -> None:
    """Label those lines, underneath the panel. The figure grows to hold the labels."""
    if not lines:
        return
    texts = list(map(plain, lines))
    figure = ax.get_figure(root=True)
    assert figure is not None
    for line, text in zip(lines.values(), texts, strict=True):
        line.set_label(text)

    def fits(columns: int) -> bool:
        return sum(part.max() + 6 for part in np.array_split(lengths, columns)) <= 60

    lengths = np.array(list(map(len, texts)))
    rows = math.ceil(len(texts) / max(filter(fits, range(1, len(texts) + 1)), default=1))
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    columns = math.ceil(len(texts) / rows)
    figure.legend(lines.values(), texts, loc="outside lower center", ncols=columns, **LEGEND)


def _short(value: float, _: object = None) -> str:
    text = f"{value:.0e}" if abs(value) >= 1e4 else f"{value:g}"
    return text.replace("e+0", "e").replace("e-0", "e-")


def _plain_ticks(axis: Axis) -> None:
    axis.set_major_formatter(_short)
    axis.set_minor_locator(ticker.NullLocator())


def log_x(ax: Axes) -> None:
    """Make the x axis logarithmic, if it spans enough for that to help."""
    low, high = ax.dataLim.intervalx
    if 0 < 15 * low < high:
        ax.set_xscale("log")
        if high < 150 * low:
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        _plain_ticks(ax.xaxis)


def log_y(ax: Axes, means: Floats) -> None:
    """Make the y axis logarithmic, but with room for a regret of 0."""
    low = np.nanmin(means, initial=np.inf)
    high = np.nanmax(means, initial=0)
    if high > 8 * low and high > 0:
        least = np.min(means, where=means > 0, initial=high)
        linear = 10 ** np.floor(np.log10(least if low > 0 else max(least, high / 300)))
        ax.set_yscale("symlog", linthresh=linear, linscale=0.5)
        ax.set_ylim(max(0, low / 1.5), 1.3 * high)
        if high < 150 * max(low, linear):
            ax.yaxis.get_major_locator().set_params(subs=(1, 3))  # type: ignore[call-arg]
        _plain_ticks(ax.yaxis)
    elif high > 0:
        ax.set_ylim(0, 1.15 * high)


def draw_bands(
    ax: Axes,
    grid: Floats,
    values: Mapping[str, Floats],
    level: float | None,
    styles: Styles | None = None,
    steps: bool = True,
) -> None:
    """Draw each mean within its interval, or within one standard deviation if `level` is None.

    With `steps`, a value holds until the next point of the grid, as a best score so far does.
    """
    style = "steps-post" if steps else "default"
    step: Literal["post"] | None = "post" if steps else None
    styles = styles or styles_of(values)
    for label, rows in values.items():
        middle, half = (rows.mean(0), rows.std(0)) if level is None else stats.band(rows, level)
        line: dict[str, Any] = {"linewidth": 1.2} | styles[label]
        ax.plot(grid, middle, drawstyle=style, **line)
        if len(rows) > 1:
            colour = styles[label]["color"]
            band = middle - half, middle + half
            ax.fill_between(grid, *band, step=step, color=colour, alpha=0.15, lw=0)
    legend(ax, values)


def draw_best(
    ax: Axes,
    groups: Groups,
    of: str,
    axis: str,
    level: float | None = stats.LEVEL,
    log: bool = True,
    styles: Styles | None = None,
) -> None:
    grid = curves.grid_for(groups, axis, log=log)
    counted = axis in ("queries", "proposals")
    grid = np.unique(np.ceil(grid - 1e-9)) if counted else grid
    values = fairness.to_show(groups, of, axis, grid)
    draw_bands(ax, grid, values, level, styles, steps=counted)
    ax.set(xlabel=axis_name(groups, axis), ylabel=plain(Score.of(curves.first(groups)).name(of)))
    means = np.array([rows.mean(0) for rows in values.values()])
    later = means[:, len(grid) // 4 :]
    low = np.nanmin(later, initial=np.inf)
    high = np.nanmax(later, initial=-np.inf)
    if log:
        log_x(ax)
    if of in ("regret", "gap"):
        log_y(ax, means)
    elif log and high > low:
        # The first few samples are poor and scattered, and would squash the differences.
        spread = max(np.nan_to_num(rows[:, -1].std()) for rows in values.values())
        margin = 0.1 * (high - low) + spread
        ax.set_ylim(low - margin, high + margin)


def axis_name(groups: Groups, axis: str) -> str:
    return plain(f"cost ({curves.first(groups).about.cost_unit})") if axis == "cost" else axis


def draw_final(
    ax: Axes, finals: Mapping[str, Floats], measure: str, styles: Styles | None = None
) -> None:
    """Draw the cumulative distribution, over seeds, of a final measure."""
    styles = styles or styles_of(finals)
    for label, values in finals.items():
        ordered = np.sort(values)
        shares = np.linspace(0, 1, len(values) + 1)
        ax.step(
            np.append(ordered[0], ordered), shares, where="post", linewidth=1.2, **styles[label]
        )
    ax.set(xlabel=plain(f"final {measure}"), ylabel="share of seeds at or below")
    ax.locator_params("x", nbins=4)
    legend(ax, finals)


def save(figure: Figure, stem: Path, for_print: bool) -> None:
    """Save it as SVG, and `for_print` also as PDF and PNG. The first two keep text as text."""
    settings: dict[Any, Any] = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": ""}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The page's own text shows such names in full.
        if engine := figure.get_layout_engine():  # Once, and not twice for each format.
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(f"{stem}.svg", dpi=200, metadata={"Date": None})
        if for_print:
            figure.savefig(f"{stem}.pdf", dpi=200, metadata={"CreationDate": None})
            figure.savefig(f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 1})
