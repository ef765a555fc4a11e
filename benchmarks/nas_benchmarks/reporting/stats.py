"""Statistics, as plain functions of arrays with a value per seed. NaN is a missing value.

Intervals are Student's, which keep their level with three seeds, where a bootstrap's are far too
narrow. A statistic that is not a mean is first written as one, with a term per seed. SciPy is
imported late, since a single search needs none of it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nas_benchmarks.reporting.estimates import Estimate
from nas_gym.ranks import mid_ranks

Floats = NDArray[np.float64]
LEVEL = 0.95
RESAMPLES = 2000


def _present(values: ArrayLike) -> Floats:
    array = np.asarray(values, float)
    present: Floats = array[~np.isnan(array)]
    return present


def _quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def _error(sample: Floats) -> float:
    """Return the standard error of the mean: exactly 0 for equal values, and with no overflow."""
    span = float(np.ptp(sample))
    return span and span * float(((sample - sample[0]) / span).std(ddof=1)) / math.sqrt(len(sample))


def caution(sample: Floats) -> str:
    """Say why an interval of the sample's mean may miss its level, if there is a visible reason."""
    n = len(sample)
    most = np.unique(sample, return_counts=True)[1].max()
    if most == n or (2 * most > n and n - most < 10):
        return "tied"
    if n < 3:
        return ""
    scaled = (sample - sample.mean()) / np.ptp(sample)
    skew = abs((scaled**3).mean() / scaled.std() ** 3) * math.sqrt(n * (n - 1)) / (n - 2)
    # What one normal sample in twenty exceeds. The formula is out of reach of the smallest.
    usual = 2 * math.sqrt(6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3)))
    unusual = skew > {3: 1.727, 4: 1.89}.get(n, usual)
    return "skewed" if unusual and n < 10 * skew**2 else ""  # Enough seeds outweigh any skew.


def mean(values: ArrayLike, level: float = LEVEL) -> Estimate:
    sample = _present(values)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else math.nan)
    value = float(sample.mean() if np.ptp(sample) else sample[0])
    half = _quantile(len(sample) - 1, level) * _error(sample)
    return Estimate(value, value - half, value + half, caution(sample))


def spread(values: ArrayLike) -> Estimate:
    """Return the mean, with one standard deviation to each side."""
    sample = _present(values)
    value = mean(sample).value
    deviation = _error(sample) * math.sqrt(len(sample)) if len(sample) > 1 else math.nan
    return Estimate(value, value - deviation, value + deviation, "tied" if deviation == 0 else "")


def _welch(a: Floats, b: Floats) -> tuple[float, float]:
    """Return the standard error of a difference of means, and its degrees of freedom."""
    error = math.hypot(_error(a), _error(b))
    shares = sum((_error(x) / error) ** 4 / (len(x) - 1) for x in (a, b)) if error else 1
    return error, 1 / shares


def difference(a: ArrayLike, b: ArrayLike, level: float = LEVEL) -> Estimate:
    """Return the mean of a less that of b, with Welch's interval."""
    first = _present(a)
    second = _present(b)
    value = mean(first).value - mean(second).value
    if min(len(first), len(second)) < 2:
        return Estimate(value)
    error, freedom = _welch(first, second)
    half = _quantile(freedom, level) * error
    # The shape of a large sample that adds little to the error does no harm.
    cautions = [caution(x) for x in (first, second) if len(x) < 30 or 2 * _error(x) >= error]
    return Estimate(value, value - half, value + half, max(cautions, default=""))


def gain(a: ArrayLike, b: ArrayLike) -> Estimate:
    """Return by how many percent the geometric mean of a exceeds that of b."""
    logs = difference(np.log(a), np.log(b))
    value, low, high = (100 * math.expm1(min(x, 700)) for x in logs)
    return Estimate(value, low, high, logs.caution)


def within(estimate: Estimate, low: float, high: float = math.inf) -> Estimate:
    """Cut the interval to the values that are possible."""
    ends = np.clip([estimate.low, estimate.high], min(low, estimate.value), high).tolist()
    return replace(estimate, low=ends[0], high=ends[1])


def spread_terms(samples: Floats) -> Floats:
    """Return a term per row, whose mean is the standard deviation of all the values."""
    squares = ((samples - samples.mean()) ** 2).mean(1)
    spread = samples.std()
    terms: Floats = (spread + squares / spread) / 2 if spread else squares
    return terms


def tail_terms(values: Floats, share: float) -> Floats:
    """Return a term per value, whose mean is that of their lowest share, however ties fall."""
    edge = np.quantile(values, share, method="inverted_cdf")
    return edge + np.minimum(values - edge, 0) / share


def jackknife(statistic: Callable[[NDArray[np.intp]], float], count: int) -> Estimate:
    """Estimate a smooth statistic of paired values. It is given the indices of those to use."""
    indices = np.arange(count)
    if count < 3:
        return Estimate(statistic(indices))
    without = np.array([statistic(np.delete(indices, k)) for k in indices])
    return mean(statistic(indices) + (count - 1) * (without.mean() - without))


def share(mask: ArrayLike, level: float = LEVEL) -> Estimate:
    """Return the share that is true. Clopper and Pearson's interval always keeps its level."""
    from scipy.stats import binomtest

    count = int(np.count_nonzero(mask))
    total = np.size(mask)
    interval = binomtest(count, total).proportion_ci(level)
    return Estimate(count / total, float(interval.low), float(interval.high))


def band(curves: Floats, level: float) -> tuple[Floats, Floats]:
    """Return the mean of curves (one per row), and the half-width of its interval."""
    if len(curves) < 2:
        return curves[0], np.full(curves.shape[1], math.nan)
    error = curves.std(0, ddof=1) / math.sqrt(len(curves))
    return curves.mean(0), _quantile(len(curves) - 1, level) * error


def holm(p_values: Sequence[float]) -> Floats:
    """Return the p-values, corrected for there being several."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    steps = np.sort(p_values) * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return corrected


def as_good_as_best(samples: Mapping[str, ArrayLike], paired: bool = False) -> set[str]:
    """Return the sample with the highest mean, and the next that Welch's test cannot tell from it.

    If `paired`, the values are of the same benchmarks, and the test is of their differences.
    The tests are corrected by Holm's method. Only samples of two values or more take part, and
    it takes two of those to mark any.
    """
    present = {name: x for name, values in samples.items() if len(x := _present(values)) > 1}
    if len(present) < 2:
        return set()
    from scipy.special import stdtr

    def p_value(a: Floats, b: Floats) -> float:
        error, freedom = (_error(a - b), len(a) - 1) if paired else _welch(a, b)
        if not error and paired:  # One difference throughout: the chance of as many equal signs.
            return 1 if a[0] == b[0] else 2.0 ** (1 - len(a))
        if not error:  # Two constants: the chance that a shuffle parts them so.
            return 1 if a[0] == b[0] else 2 / math.comb(len(a) + len(b), len(a))
        return float(2 * stdtr(freedom, -abs(a.mean() - b.mean()) / error))

    top = max(present, key=lambda name: present[name].mean())
    others = [name for name in present if name != top]
    corrected = holm([p_value(present[top], present[name]) for name in others])
    behind = [name for name, p in zip(others, corrected, strict=True) if p < 1 - LEVEL]
    # A sample too small or too scattered to test must not pass one with a better mean.
    bar = max((present[name].mean() for name in behind), default=-math.inf)
    return {name for name in present if name not in behind and present[name].mean() >= bar}


def _placements(a: ArrayLike, b: ArrayLike) -> Floats:
    """Return, for each of a, the share of b that it beats. Ties count half; missing is worst."""
    ours, theirs = (np.nan_to_num(np.asarray(x, float), nan=-math.inf) for x in (a, b))
    return mid_ranks(ours, theirs) / len(theirs)


def probability_of_beating(a: ArrayLike, b: ArrayLike) -> float:
    """Return the chance that a run of a scores above a run of b."""
    return float(_placements(a, b).mean())


# What follows takes arrays with a row per seed and a column per benchmark, as rliable does. One
# seed draws the same architectures on benchmarks that share a space, so columns may be correlated.


def probability_of_improvement(a: Floats, b: Floats) -> Estimate:
    """Return `probability_of_beating`, averaged over benchmarks, with DeLong's standard error."""
    ours, theirs = (
        np.mean([_placements(x, y) for x, y in zip(first.T, second.T, strict=True)], 0)
        for first, second in ((a, b), (b, a))
    )
    value = float(ours.mean())
    gap = difference(ours, theirs)
    half = (gap.high - gap.low) / 2
    return within(Estimate(value, value - half, value + half, "" if half else "tied"), 0, 1)


def interquartile_mean(values: Floats) -> Estimate:
    """Return the mean of the middle half of all runs.

    The interval is a stratified bootstrap's. That takes the benchmarks to be independent and the
    seeds to be many, so it is widened to cover a t interval over seeds as well.
    """
    from scipy import stats

    def statistic(*columns: Floats, axis: int = -1) -> Any:
        return stats.trim_mean(np.concatenate(columns, axis), 0.25, axis)

    value = float(statistic(*values.T))
    if len(values) < 2:
        return Estimate(value)
    ordered = np.sort(values, None)
    cut = values.size // 4
    terms = values.clip(ordered[cut], ordered[-1 - cut]).mean(1) / (1 - 2 * cut / values.size)
    half = _quantile(len(values) - 1, LEVEL) * _error(terms)
    low, high = stats.bootstrap(
        list(values.T),
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, 10**6 // values.size),
        vectorized=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(
        value, min(float(low), value - half), max(float(high), value + half), "" if half else "tied"
    )


def signed_rank_test(a: Floats, b: Floats) -> float:
    """Return the p-value of Wilcoxon's test, on a mean per benchmark."""
    from scipy.stats import wilcoxon

    gaps = (a - b)[a != b]
    if not len(gaps):
        return 1.0
    # With ties among few values, SciPy's own choice is to try every sign, which takes seconds.
    return float(wilcoxon(gaps, method="exact" if len(gaps) < 14 else "auto").pvalue)
