"""Statistics, as plain functions of arrays with a value per seed. NaN is a missing value."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from nas_gym.search.record import Record

Floats = NDArray[np.float64]
RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def text(self, scale: float = 1, digits: int = 4) -> str:
        value, low, high = (f"{scale * x:.{digits}f}" for x in self)
        if math.isnan(self.value):
            return "-"
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def _present(values: ArrayLike) -> Floats:
    array = np.asarray(values, float)
    present: Floats = array[~np.isnan(array)]
    return present


def _bootstrap(samples: list[Floats], statistic: Callable[..., Any], level: float) -> Estimate:
    """A percentile interval, over independent samples. It needs two values in each."""
    sizes = [len(sample) for sample in samples]
    value = float(statistic(*samples, axis=-1)) if min(sizes) else math.nan
    if min(sizes) < 2:
        return Estimate(value, math.nan, math.nan)
    interval = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, 10**6 // max(sizes)),
        vectorized=True,
        confidence_level=level,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))


def mean(values: ArrayLike, level: float = 0.95) -> Estimate:
    return _bootstrap([_present(values)], np.mean, level)


def resampled(statistic: Callable[[NDArray[np.intp]], float], count: int) -> Estimate:
    """For any statistic of paired values. It is given the places of a sample of them."""

    def along(places: NDArray[Any], axis: int) -> Any:
        return np.apply_along_axis(statistic, axis, places)

    return _bootstrap([np.arange(count)], along, 0.95)  # type: ignore[list-item]


def share(flags: ArrayLike, level: float = 0.95) -> Estimate:
    """Wilson's interval, which unlike a bootstrap has a width when all the flags agree."""
    count, total = int(np.count_nonzero(flags)), np.size(flags)
    interval = stats.binomtest(count, total).proportion_ci(level, "wilson")
    return Estimate(count / total, float(interval.low), float(interval.high))


def difference(
    a: ArrayLike, b: ArrayLike, statistic: Callable[..., Any] = np.mean, level: float = 0.95
) -> Estimate:
    """The statistic of a less that of b."""

    def gap(x: Floats, y: Floats, axis: int) -> Any:
        return statistic(x, axis=axis) - statistic(y, axis=axis)

    return _bootstrap([_present(a), _present(b)], gap, level)


def probability_of_beating(a: ArrayLike, b: ArrayLike) -> float:
    """The chance that a run of a scores above a run of b. Ties count half; missing is worst."""
    ours, theirs = (np.nan_to_num(np.asarray(x, float), nan=-math.inf) for x in (a, b))
    theirs.sort()
    ranks = np.searchsorted(theirs, ours, "left") + np.searchsorted(theirs, ours, "right")
    return float(ranks.mean() / 2 / len(theirs))


def band(curves: Floats, level: float) -> tuple[Floats, Floats]:
    """The mean of curves (one per row), and the half-width of its t interval."""
    if len(curves) < 2:
        return curves[0], np.full(curves.shape[1], math.nan)
    quantile = stats.t.ppf((1 + level) / 2, len(curves) - 1)
    return curves.mean(0), quantile * curves.std(0, ddof=1) / math.sqrt(len(curves))


def finals(records: Sequence[Record], column: str) -> Floats:
    return np.array([getattr(record, column) for record in records], float)


def latest(records: Sequence[Record], column: str, axis: str, grid: ArrayLike) -> Floats:
    """For each record, the column of its last entry at or before each point of the grid."""
    return np.array(
        [
            np.append(math.nan, r.history[column])[np.searchsorted(r.history[axis], grid, "right")]
            for r in records
        ]
    )


def best_so_far(records: Sequence[Record], column: str, axis: str, grid: ArrayLike) -> Floats:
    """For each record, the score or test score of the architecture chosen by each point."""
    return latest([r.select(r.improving()) for r in records], column, axis, grid)
