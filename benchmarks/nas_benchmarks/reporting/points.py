"""How the figures of one search draw its trials, so that a mark means the same in each."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from nas_benchmarks.reporting import plots
from nas_benchmarks.reporting.stats import Floats
from nas_gym.goals import Flags

WINNER = "#e69f00"
OVER_LIMIT = "#bbbbbb"
FAILED: dict[str, Any] = {"marker": "x", "linestyle": "none", "color": "#cc3311", "ms": 4}
MOST_MARKERS = 2000  # Beyond this, points are stored as a picture, within the vector figure.
_REACH = 2.5  # An axis is at most this many times as long as the best three quarters of its scores.
_LARGEST = 1e99  # Matplotlib's arithmetic on the ends of an axis must not overflow.
_CROWD = 120  # More points than this are fainter.


class ScoreScale:
    """An axis of scores, on which a few diverged trials do not squash all the others.

    Args:
        scores: All that it is to show.
        sign: -1 if lower is better, and otherwise 1.
        kept: Scores that must be on the axis, however poor.
    """

    def __init__(self, scores: Floats, sign: float, kept: ArrayLike = ()) -> None:
        # Positive losses often differ by factors, with none of them an outlier.
        gains = sign * (np.log(scores) if sign < 0 and scores.min() > 0 else scores)
        spread = gains.max() - np.quantile(gains, 0.25, method="lower")
        usual = scores[gains >= gains.max() - _REACH * spread] if spread else scores
        shown = np.append(usual, kept)
        self._sign = sign
        self._ends = np.clip([shown.min(), shown.max()], -_LARGEST, _LARGEST)

    def clipped(self, scores: Floats) -> Floats:
        clipped: Floats = np.clip(scores, *self._ends)
        return clipped

    def apply(self, ax: Axes) -> None:
        """Make it the y axis, with room for `failures` beyond the worst score."""
        low, high = self._ends
        under, over = (0.14, 0.08) if self._sign > 0 else (0.08, 0.14)
        if 1 / _LARGEST < 30 * low < high:
            plots.log_y(ax, self._ends)
            span = np.log(high) - np.log(low)
            ax.set_ylim(low / np.exp(under * span), high * np.exp(over * span))
        else:
            span = high - low or abs(high) or 1
            ax.set_ylim(low - under * span, high + over * span)
            ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 5))

    def scatter(
        self,
        ax: Axes,
        x: Floats,
        scores: Floats,
        colour: str,
        over_limit: Flags,
        shorter: Flags | None = None,
    ) -> dict[str, Line2D]:
        """Draw trials, and return a line for each kind that there is, by its label."""
        y = self.clipped(scores)
        hollow = np.zeros(len(x), bool) if shorter is None else shorter
        beyond = y != scores
        arrow = "v" if self._sign > 0 else "^"
        kinds = {
            "trial": (~over_limit & ~hollow, colour, "full"),
            "trained for less": (~over_limit & hollow, colour, "none"),
            "over the limit": (over_limit & ~hollow, OVER_LIMIT, "full"),
            "over it, trained for less": (over_limit & hollow, OVER_LIMIT, "none"),
        }
        alpha = 0.4 if len(x) > _CROWD and shorter is None else 0.7
        lines = {}
        for label, (is_kind, ink, fill) in kinds.items():
            style: dict[str, Any] = {"color": ink, "fillstyle": fill, "ms": 3.3, "alpha": alpha}
            style |= {"mew": 0.5 if fill == "none" else 0, "rasterized": len(x) > MOST_MARKERS}
            shown = is_kind & np.isfinite(x)
            if (within := shown & ~beyond).any():
                (lines[label],) = ax.plot(x[within], y[within], "o", **style)
            if (outside := shown & beyond).any():
                (line,) = ax.plot(x[outside], y[outside], arrow, **style)
                lines.setdefault("off the scale", line)
        return lines


def failures(ax: Axes, x: Floats, sign: float) -> dict[str, Line2D]:
    """Draw failed trials along the edge of the worst scores."""
    x = x[np.isfinite(x)]
    if not len(x):
        return {}
    edge = np.full(len(x), 0.04 if sign > 0 else 0.96)
    (line,) = ax.plot(x, edge, transform=ax.get_xaxis_transform(), **FAILED)
    return {"failed": line}
