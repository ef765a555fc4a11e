"""A Gaussian process over a new data set's scores, whose prior comes from past data sets.

Past scores are put on two scales: normal quantiles of their ranks, which tell the best few
architectures apart, and a logarithm of the regret, which keeps the size of a gain. On each,

    mean(a) = the past data sets' mean
    k(a, b) = shared * their covariance + s(a) s(b) (smooth * exp(-distance(a, b)²) + noise [a = b])

where s(a) grows with their disagreement on a. A new result's place on either scale is unknown, so
only its rank is used: the k-th best so far gets the past's mean k-th best of those architectures.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks

QUANTILE, REGRET = 0, 1  # The two scales.
EXPLORATION = 1.5  # Multiplies the uncertainty in expected improvement.
STEADY = 20  # With this many data sets, their disagreement on an architecture is half believed.
FIT_POINTS, FIT_STEPS = 100, 25
CAPACITY = 100  # The most trials that a posterior is asked to hold.


class Kernel(NamedTuple):
    variances: Array  # [scale, 3]: shared, smooth and noise.
    weights: Array  # Of each group of the embedding, in the squared distance.


def on_scales(scores: Array) -> Array:
    """[scale, data set, architecture], from finite scores in which higher is better."""
    regret = scores.max(1, keepdims=True) - scores
    typical = [np.median(row[row > 0]) if row.any() else 1.0 for row in regret]
    quantiles = special.ndtri(np.array([mid_ranks(row) for row in scores]) / scores.shape[1])
    return np.array([quantiles, -np.log1p(regret / np.array(typical)[:, None])], np.float32)


def shortlist(quantiles: Array, size: int, rng: np.random.Generator) -> Array:
    """The places of at most `size` architectures: the best somewhere, the best on average, and a
    uniform quarter."""
    count = quantiles.shape[1]
    if count <= size:
        return np.arange(count)
    somewhere = (-quantiles.max(0)).argsort().argsort()
    average = special.log_ndtr(-quantiles).mean(0).argsort().argsort()
    order, best = np.minimum(somewhere, average).argsort(kind="stable"), size * 3 // 4
    return np.concatenate([order[:best], rng.choice(order[best:], size - best, replace=False)])


class Points(NamedTuple):
    """Architectures as the prior sees them. Each array's last axis runs over them."""

    past: Array  # [scale, data set]
    mean: Array  # [scale]
    deviations: Array  # [scale, data set]: their products add up to the covariance.
    spread: Array  # [scale]: s(a)
    place: Array  # [column]: the embedding, in which the distance is measured.

    @classmethod
    def of(cls, past: Array, embedding: Array, beside: "Points | None" = None) -> Self:
        """The spread is 1 at the mean disagreement of these points, or of those `beside` them."""
        mean, count = past.mean(1), past.shape[1]
        variance, belief = past.var(1), count / (count + STEADY)
        usual = (variance if beside is None else (beside.deviations**2).sum(1)).mean(1)
        spread = np.sqrt(1 - belief + belief * (variance + 1e-9) / (usual[:, None] + 1e-9))
        deviations = (past - mean[:, None]) / math.sqrt(count)
        arrays = (past, mean, deviations, spread, embedding.T)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def take(self, places: Array) -> "Points":
        return Points(*(array[..., places] for array in self))


def fit_kernel(
    past: Array, embed: Callable[[Array], Array], widths: Array, rng: np.random.Generator
) -> Kernel:
    """The kernel under which each data set is likeliest, given the others: Rprop on logarithms.

    `embed` takes places in `past`, and `widths` counts the columns in each of its groups.
    """
    count, starts = past.shape[1], np.cumsum(widths) - widths
    first = np.log([0.5, 0.3, 0.1, 0.5, 0.1, 0.03, *[1 / len(widths)] * len(widths)])
    cases = []
    for left_out in np.resize(rng.permutation(count), min(32, 4 * count) if count > 1 else 0):
        others = np.delete(past, left_out, 1)
        size = max(4 * FIT_POINTS, past.shape[2] // 10)
        places = rng.permutation(shortlist(others[QUANTILE], size, rng))[:FIT_POINTS]
        points = Points.of(others[..., places], embed(places))
        cases.append((points, past[:, left_out, places] - points.mean))

    logs, steps, signs = first.copy(), np.full(len(first), 0.3), np.zeros(len(first))
    for _ in range(FIT_STEPS):
        gradient = first - logs  # A standard normal prior on each logarithm.
        variances, weights = np.exp(logs[:6]).reshape(2, 3), np.repeat(np.exp(logs[6:]), widths)
        for points, residuals in cases:
            of_variances, of_columns = _slopes(variances, weights, points, residuals)
            gradient += np.append(of_variances, np.add.reduceat(of_columns, starts))
        steps = (steps * np.where(np.sign(gradient) == signs, 1.2, 0.5)).clip(0.02, 0.5)
        signs = np.sign(gradient)
        logs = (logs + signs * steps).clip(first - 5, first + 3)
    return Kernel(np.exp(logs[:6]).reshape(2, 3), np.exp(logs[6:]))


def _slopes(
    variances: Array, weights: Array, points: Points, residuals: Array
) -> tuple[Array, Array]:
    """Of the log likelihood, by the logarithm of each variance and of each column's weight."""
    x, spread = points.place.T * np.sqrt(weights), points.spread.astype(float)
    lengths = (x * x).sum(1)
    outer = spread[:, :, None] * spread[:, None]
    shared = points.deviations.transpose(0, 2, 1) @ points.deviations.astype(float)
    smooth = outer * np.exp(2 * x @ x.T - lengths - lengths[:, None])
    parts = np.stack([shared, smooth, outer * np.eye(len(x))], 1) * variances[:, :, None, None]
    inverse = np.linalg.inv(parts.sum(1))
    alpha = inverse @ residuals[:, :, None]
    pulls = (alpha * alpha.transpose(0, 2, 1) - inverse)[:, None] * parts / 2
    pull = pulls[:, 1].sum(0)
    return pulls.sum((2, 3)), -2 * (x * (pull.sum(1)[:, None] * x - pull @ x)).sum(0)


class Forecast(NamedTuple):
    """Each is [scale, search, candidate], but `likeness`."""

    mean: Array
    deviation: Array
    improvement: Array  # Expected, over the best result so far.
    likeness: Array  # [search, data set], adding up to 1: whose scores the results resemble.


class Posterior:
    """Searches in step over the same candidates, each of at most `capacity` trials.

    A trial adds a row to the inverse Cholesky factor, so nothing is ever factorised afresh.
    """

    def __init__(self, candidates: Points, variances: Array, searches: int, capacity: int) -> None:
        self.candidates, self.trials = candidates, 0
        self._shared, self._smooth, self._noise = variances.T.astype(np.float32)[..., None]
        self._lengths = (candidates.place**2).sum(0)
        self._variance = np.repeat(self._prior_variance(candidates)[:, None], searches, 1)
        scales, datasets, size = candidates.past.shape
        self.past = np.zeros((scales, searches, datasets, capacity), np.float32)  # Of the trials.
        self._spreads = np.zeros((scales, searches, capacity), np.float32)
        self._places = np.zeros((searches, capacity, len(candidates.place)), np.float32)
        self._whiten = np.zeros((scales, searches, capacity, capacity), np.float32)
        self._white = np.zeros((scales, searches, capacity, size), np.float32)

    def _prior_variance(self, points: Points) -> Array:
        own = (self._smooth + self._noise) * points.spread**2
        variance: Array = self._shared * (points.deviations**2).sum(1) + own
        return variance

    def add(self, tried: Points) -> None:
        """Each search tries one architecture, which need not be a candidate."""
        t, pool = self.trials, self.candidates
        deviations, place = tried.deviations.transpose(0, 2, 1), tried.place.T
        shared, smooth = self._shared[..., None], (self._smooth * tried.spread)[..., None]

        lengths = (place**2).sum(1, keepdims=True)
        near = np.exp((2 * place @ pool.place - self._lengths - lengths).clip(-30, 0))
        to_pool = shared * deviations @ pool.deviations + smooth * pool.spread[:, None] * near
        apart = ((self._places[:, :t] - place[:, None]) ** 2).sum(2)
        # The deviations add up to 0, so the earlier trials' scores need no centring.
        to_trials = (deviations[:, :, None] @ self.past[..., :t])[:, :, 0] * shared
        to_trials /= math.sqrt(deviations.shape[2])
        to_trials += smooth * self._spreads[..., :t] * np.exp(-apart)

        whiten = self._whiten[..., :t, :t]
        known = (whiten @ to_trials[..., None]).transpose(0, 1, 3, 2)
        left = self._prior_variance(tried) - (known**2).sum((2, 3))
        pivot = np.sqrt(np.maximum(left, self._noise * tried.spread**2))[..., None]
        self._whiten[..., t, :t] = -(known @ whiten)[:, :, 0] / pivot
        self._whiten[..., t, t] = 1 / pivot[..., 0]
        self._white[:, :, t] = (to_pool - (known @ self._white[:, :, :t])[:, :, 0]) / pivot
        self._variance -= self._white[:, :, t] ** 2
        self.past[..., t] = tried.past.transpose(0, 2, 1)
        self._spreads[..., t], self._places[:, t] = tried.spread, place
        self.trials += 1

    def forecast(self, results: Array) -> Forecast:
        """`results[search, trial]` may be on any scale on which higher is better."""
        t = self.trials
        past, whiten = self.past[..., :t], self._whiten[..., :t, :t]
        values = _matched(results, np.sort(past).mean(2))
        surprise = whiten @ (values - past.mean(2))[..., None]
        shift = (surprise.transpose(0, 1, 3, 2) @ self._white[:, :, :t])[:, :, 0]
        mean = self.candidates.mean[:, None] + shift
        deviation = np.sqrt(np.maximum(self._variance, 1e-8))
        # Before any result, the aim is to beat what the best candidate is expected to get.
        best = (values if t else mean).max(2, keepdims=True)
        z = np.maximum((mean - best) / (EXPLORATION * deviation), -8)
        density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        improvement = EXPLORATION * deviation * (z * special.ndtr(z) + density)

        gaps = (past[REGRET] - values[REGRET][:, None]) @ whiten[REGRET].transpose(0, 2, 1)
        likeness = special.softmax(-0.5 * (gaps**2).sum(2) / math.sqrt(max(t, 1)), 1)
        return Forecast(mean, deviation, improvement, likeness)


def _matched(results: Array, ascending: Array) -> Array:
    """Each result as the value of its rank. Equal results share the mean of theirs."""
    below = (results[:, None] < results[..., None]).sum(2)
    up_to = (results[:, None] <= results[..., None]).sum(2)
    sums = np.zeros((*ascending.shape[:2], ascending.shape[2] + 1))
    sums[..., 1:] = ascending.cumsum(2, dtype=float)
    rows = np.arange(len(results))[:, None]
    values: Array = (sums[:, rows, up_to] - sums[:, rows, below]) / (up_to - below)
    return values.astype(np.float32)
