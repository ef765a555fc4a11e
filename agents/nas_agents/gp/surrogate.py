"""A model of a quantity of which less is better: a warp of its values, then a Gaussian process."""

from collections.abc import Callable

import numpy as np
from scipy import special

from nas_agents.gp.gaussian_process import GaussianProcess
from nas_agents.gp.improvement import expected_improvement
from nas_gym.kernels.jit import Array

Warp = Callable[[Array], Array]


def normal_scores(values: Array) -> Array:
    """Normal quantiles of the ranks, so that neither the scale nor a few disasters matter."""
    ordered = np.sort(-values)
    ranks = (ordered.searchsorted(-values) + ordered.searchsorted(-values, "right")) / 2
    scores: Array = -special.ndtri(ranks / len(values))
    return scores


def half_ranked(values: Array) -> Array:
    """The better half keep their distances, which locate an optimum. The rest are normal scores."""
    gaps, scores = values - values[np.isfinite(values)].min(), normal_scores(values)
    known = gaps[(gaps > 0) & np.isfinite(gaps)]
    if not len(known):
        return scores
    middle = np.median(known)
    return _standard(np.where(gaps < middle, 2 * (gaps / middle - 1), np.maximum(scores, 0)))


def unskewed(values: Array) -> Array:
    """The values, since costs tend to add up; or their logarithms, if those have no long tail."""
    plain = _standard(values)
    if values.min() <= 0 or (plain**3).mean() < 1.5:
        return plain
    return min(plain, _standard(np.log(values)), key=lambda form: abs((form**3).mean()))


def _standard(values: Array) -> Array:
    centred: Array = values - values.mean()
    return centred / (centred.std() or 1.0) if centred.any() else centred


class Surrogate:
    """`steps` is how many times each `fit` improves the process's weights, while that is cheap."""

    def __init__(self, process: GaussianProcess, warp: Warp, steps: int) -> None:
        self.process, self._warp, self._steps, self._fitted = process, warp, steps, False

    def fit(self, features: Array, values: Array, waiting: Array) -> Array:
        """Rows that are `waiting` for a result are believed to get the mean, which is returned."""
        process, warped = self.process, self._warp(values)
        self._values, self._warped = values, warped
        if self._fitted:
            process.improve()
        for _ in range(self._steps - 1 if len(values) <= 50 else 0):
            process.condition(features, warped)
            process.improve()
        process.condition(features, warped)
        self._fitted = not len(waiting)
        if self._fitted:
            return np.zeros(0)
        believed = process.predict(waiting)[0]
        process.improve()
        process.condition(np.vstack([features, waiting]), np.append(warped, believed))
        return _along(believed, *self._curve()[::-1])

    def _curve(self) -> tuple[Array, Array]:
        """The warp, as a few ascending points."""
        known = np.flatnonzero(np.isfinite(self._values))
        rows = known[np.unique(self._warped[known], return_index=True)[1]]
        return self._values[rows], self._warped[rows]

    def chance_below(self, bound: float, mean: Array, deviation: Array) -> Array:
        chance: Array = special.ndtr((_along(np.array(bound), *self._curve()) - mean) / deviation)
        return chance

    def reach(self, mean: Array, deviation: Array, edges: Array) -> Array:
        """The expected improvement on each ascending edge, in the quantity's own unit.

        The warp is taken as straight between the edges and some quantiles of the values.
        """
        values, warped = self._curve()
        knots = np.union1d(edges, values[:: max(1, len(values) // 6)])
        places = _along(knots, values, warped)
        gains = expected_improvement(places[:, None], mean, deviation)
        slopes = np.diff(knots) / np.diff(places).clip(1e-9)
        steps = np.vstack(
            [gains[0] * _slope(warped, values), np.diff(gains, axis=0) * slopes[:, None]]
        )
        reached: Array = steps.cumsum(0)[knots.searchsorted(edges)]
        return reached


def _slope(x: Array, y: Array) -> float:
    """Over the first quarter of a curve."""
    end = 1 + len(x) // 4
    return float((y[end] - y[0]) / (x[end] - x[0])) if len(x) > 1 else 1.0


def _along(at: Array, x: Array, y: Array) -> Array:
    """A curve's value, carried on straight beyond its ends."""
    before, beyond = np.minimum(at - x[0], 0), np.maximum(at - x[-1], 0)
    found: Array = np.interp(at, x, y) + before * _slope(x, y) + beyond * _slope(x[::-1], y[::-1])
    return found
