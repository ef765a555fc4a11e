"""A Gaussian process over a new data set's scores, whose prior comes from past data sets.

Past scores are put on two scales: normal quantiles of their ranks, which tell the best few
architectures apart, and a logarithm of the regret, which keeps the size of a gain. On each,

    mean(a) = the past data sets' mean
    k(a, b) = shared * their covariance + s(a) s(b) (smooth * exp(-distance(a, b)²) + noise [a = b])

where s(a) grows with their disagreement on a. A new result's value on either scale is unknown, so
only its rank is used: the k-th best so far gets the past's mean k-th best of those architectures.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy  # Its slow part, special, loads on first use.

from nas_agents.gp.gaussian_process import Rprop
from nas_agents.gp.improvement import expected_improvement
from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks

QUANTILE, REGRET = range(2)  # The two scales.
EXPLORATION = 1.5  # Multiplies the uncertainty in expected improvement.
STEADY = 20  # With this many data sets, their disagreement on an architecture is half believed.
FIT_POINTS = 100
FIT_STEPS = 25
CANDIDATES = 4096  # The most that are picked from.
CAPACITY = 100  # The most trials that a posterior is asked to hold.


class Kernel(NamedTuple):
    variances: Array  # [scale, 3]: shared, smooth and noise.
    weights: Array  # Of each group of the embedding, in the squared distance.


def on_scales(scores: Array) -> Array:
    """Return [scale, data set, architecture], from finite scores in which higher is better."""
    regret = scores.max(1, keepdims=True) - scores
    typical = [np.median(row[row > 0]) if row.any() else 1.0 for row in regret]
    quantiles = scipy.special.ndtri(np.array([mid_ranks(row) for row in scores]) / scores.shape[1])
    return np.array([quantiles, -np.log1p(regret / np.array(typical)[:, None])], np.float32)


def shortlist(quantiles: Array, size: int, rng: np.random.Generator) -> Array:
    """Return up to `size` indices: the best somewhere or on average, and a uniform quarter."""
    count = quantiles.shape[1]
    if count <= size:
        return np.arange(count)
    somewhere = (-quantiles.max(0)).argsort().argsort()
    average = scipy.special.log_ndtr(-quantiles).mean(0).argsort().argsort()
    order = np.minimum(somewhere, average).argsort(kind="stable")
    best = size * 3 // 4
    return np.concatenate([order[:best], rng.choice(order[best:], size - best, replace=False)])


class Points(NamedTuple):
    """Architectures as the prior sees them. Each array's last axis runs over them."""

    past: Array  # [scale, data set]
    mean: Array  # [scale]
    deviations: Array  # [scale, data set]: their products add up to the covariance.
    spread: Array  # [scale]: s(a)
    embedding: Array  # [column]: the distance is measured in this.

    @classmethod
    def of(cls, past: Array, embedding: Array, beside: "Points | None" = None) -> Self:
        """The spread is 1 at the mean disagreement of these points, or of those `beside` them."""
        count = past.shape[1]
        mean = past.mean(1)
        variance = past.var(1)
        belief = count / (count + STEADY)
        usual = (variance if beside is None else (beside.deviations**2).sum(1)).mean(1)
        spread = np.sqrt(1 - belief + belief * (variance + 1e-9) / (usual[:, None] + 1e-9))
        deviations = (past - mean[:, None]) / math.sqrt(count)
        arrays = (past, mean, deviations, spread, embedding.T)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def take(self, indices: Array) -> "Points":
        return Points(*(array[..., indices] for array in self))


def fit_kernel(
    past: Array, embed: Callable[[Array], Array], widths: Array, rng: np.random.Generator
) -> Kernel:
    """Return the kernel under which each data set is likeliest, given the others.

    `embed` takes indices in `past`, and `widths` counts the columns in each of its groups.
    """
    count = past.shape[1]
    starts = np.cumsum(widths) - widths
    first = np.log([0.5, 0.3, 0.1, 0.5, 0.1, 0.03, *[1 / len(widths)] * len(widths)])
    cases = []
    if count > 1:
        for left_out in np.resize(rng.permutation(count), min(32, 4 * count)):
            others = np.delete(past, left_out, 1)
            size = max(4 * FIT_POINTS, past.shape[2] // 10)
            indices = rng.permutation(shortlist(others[QUANTILE], size, rng))[:FIT_POINTS]
            points = Points.of(others[..., indices], embed(indices))
            cases.append((points, past[:, left_out, indices] - points.mean))

    logs = first
    rprop = Rprop(len(logs), least_step=0.02)
    for _ in range(FIT_STEPS):
        gradient = first - logs  # A standard normal prior on each logarithm.
        variances = np.exp(logs[:6]).reshape(2, 3)
        weights = np.repeat(np.exp(logs[6:]), widths)
        for points, residuals in cases:
            d_variances, d_weights = _gradients(variances, weights, points, residuals)
            gradient += np.append(d_variances, np.add.reduceat(d_weights, starts))
        logs = (logs + rprop.step(gradient)).clip(first - 5, first + 3)
    return Kernel(np.exp(logs[:6]).reshape(2, 3), np.exp(logs[6:]))


def _gradients(
    variances: Array, weights: Array, points: Points, residuals: Array
) -> tuple[Array, Array]:
    """Differentiate the log likelihood by the logarithm of each variance and column's weight."""
    x = points.embedding.T * np.sqrt(weights)
    spread = points.spread.astype(float)
    norms = (x * x).sum(1)
    outer = spread[:, :, None] * spread[:, None]
    shared = points.deviations.transpose(0, 2, 1) @ points.deviations.astype(float)
    smooth = outer * np.exp(2 * x @ x.T - norms - norms[:, None])
    parts = np.stack([shared, smooth, outer * np.eye(len(x))], 1) * variances[:, :, None, None]
    inverse = np.linalg.inv(parts.sum(1))
    alpha = inverse @ residuals[:, :, None]
    d_parts = (alpha * alpha.transpose(0, 2, 1) - inverse)[:, None] * parts / 2
    d_smooth = d_parts[:, 1].sum(0)
    return d_parts.sum((2, 3)), -2 * (x * (d_smooth.sum(1)[:, None] * x - d_smooth @ x)).sum(0)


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
        self.candidates = candidates
        self.trials = 0
        self._shared, self._smooth, self._noise = variances.T.astype(np.float32)[..., None]
        self._norms = (candidates.embedding**2).sum(0)
        self._variance = np.repeat(self._prior_variance(candidates)[:, None], searches, 1)
        scales, datasets, size = candidates.past.shape
        self.past = np.zeros((scales, searches, datasets, capacity), np.float32)  # Of the trials.
        self._spreads = np.zeros((scales, searches, capacity), np.float32)
        self._embeddings = np.zeros((searches, capacity, len(candidates.embedding)), np.float32)
        self._whiten = np.zeros((scales, searches, capacity, capacity), np.float32)
        self._white = np.zeros((scales, searches, capacity, size), np.float32)

    def _prior_variance(self, points: Points) -> Array:
        own = (self._smooth + self._noise) * points.spread**2
        variance: Array = self._shared * (points.deviations**2).sum(1) + own
        return variance

    def add(self, tried: Points) -> None:
        """Each search tries one architecture, which need not be a candidate."""
        t = self.trials
        pool = self.candidates
        deviations = tried.deviations.transpose(0, 2, 1)
        x = tried.embedding.T
        shared = self._shared[..., None]
        smooth = (self._smooth * tried.spread)[..., None]

        norms = (x**2).sum(1, keepdims=True)
        near = np.exp((2 * x @ pool.embedding - self._norms - norms).clip(-30, 0))
        to_pool = shared * deviations @ pool.deviations + smooth * pool.spread[:, None] * near
        distances = ((self._embeddings[:, :t] - x[:, None]) ** 2).sum(2)
        # The deviations add up to 0, so the earlier trials' scores need no centring.
        to_trials = (deviations[:, :, None] @ self.past[..., :t])[:, :, 0] * shared
        to_trials /= math.sqrt(deviations.shape[2])
        to_trials += smooth * self._spreads[..., :t] * np.exp(-distances)

        whiten = self._whiten[..., :t, :t]
        known = (whiten @ to_trials[..., None]).transpose(0, 1, 3, 2)
        unexplained = self._prior_variance(tried) - (known**2).sum((2, 3))
        pivot = np.sqrt(np.maximum(unexplained, self._noise * tried.spread**2))[..., None]
        self._whiten[..., t, :t] = -(known @ whiten)[:, :, 0] / pivot
        self._whiten[..., t, t] = 1 / pivot[..., 0]
        self._white[:, :, t] = (to_pool - (known @ self._white[:, :, :t])[:, :, 0]) / pivot
        self._variance -= self._white[:, :, t] ** 2
        self.past[..., t] = tried.past.transpose(0, 2, 1)
        self._spreads[..., t] = tried.spread
        self._embeddings[:, t] = x
        self.trials += 1

    def forecast(self, results: Array) -> Forecast:
        """`results[search, trial]` may be on any scale on which higher is better."""
        t = self.trials
        past = self.past[..., :t]
        whiten = self._whiten[..., :t, :t]
        values = _matched(results, np.sort(past).mean(2))
        residuals = whiten @ (values - past.mean(2))[..., None]
        shift = (residuals.transpose(0, 1, 3, 2) @ self._white[:, :, :t])[:, :, 0]
        mean = self.candidates.mean[:, None] + shift
        deviation = np.sqrt(np.maximum(self._variance, 1e-8))
        # Before any result, the aim is to beat what the best candidate is expected to get.
        best = (values if t else mean).max(2, keepdims=True)
        widened = EXPLORATION * deviation
        improvement = expected_improvement(np.maximum(mean - best, -8 * widened), widened)

        gaps = (past[REGRET] - values[REGRET][:, None]) @ whiten[REGRET].transpose(0, 2, 1)
        likeness = scipy.special.softmax(-0.5 * (gaps**2).sum(2) / math.sqrt(max(t, 1)), 1)
        return Forecast(mean, deviation, improvement, likeness)


def _matched(results: Array, ascending: Array) -> Array:
    """Return each result as the value of its rank. Equal results share the mean of theirs."""
    below = (results[:, None] < results[..., None]).sum(2)
    up_to = (results[:, None] <= results[..., None]).sum(2)
    sums = np.zeros((*ascending.shape[:2], ascending.shape[2] + 1))
    sums[..., 1:] = ascending.cumsum(2, dtype=float)
    rows = np.arange(len(results))[:, None]
    values: Array = (sums[:, rows, up_to] - sums[:, rows, below]) / (up_to - below)
    return values.astype(np.float32)
