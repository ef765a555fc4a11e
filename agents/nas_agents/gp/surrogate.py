"""A model of a quantity of which less is better: a warp of its values, then a Gaussian process."""

import math
from collections.abc import Callable

import numpy as np
import scipy  # Its slow part, special, loads on first use.

from nas_agents.gp.gaussian_process import GaussianProcess
from nas_agents.gp.improvement import expected_improvement
from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks

Warp = Callable[[Array], Array]
SETTLING = 12  # For every so many results, the weights stay as they are for one more proposal.


def normal_scores(values: Array) -> Array:
    """Return normal quantiles of the ranks, so that neither scale nor a few disasters matter."""
    return scipy.special.ndtri(mid_ranks(values) / len(values))


def half_ranked(values: Array) -> Array:
    """The better half keep their distances, which locate an optimum. The rest are normal scores."""
    ordered = np.sort(values)
    scores = normal_scores(values)
    # These are the finite values above the lowest.
    known = ordered[ordered.searchsorted(ordered[0], "right") : ordered.searchsorted(np.inf)]
    if not len(known):
        return scores
    median = (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2
    better = (values - median) * (2 / (median - ordered[0]))
    return _standard(np.where(values < median, better, np.maximum(scores, 0)))


def unskewed(values: Array) -> Array:
    """Return the values, since costs tend to add up, or their logarithms if less skewed."""
    plain = _standard(values)
    if values.min() <= 0 or (plain**3).mean() < 1.5:
        return plain
    return min(plain, _standard(np.log(values)), key=lambda form: abs((form**3).mean()))


def _standard(values: Array) -> Array:
    centred: Array = values - values.sum() / len(values)
    return centred / (math.sqrt(centred @ centred / len(values)) or 1.0)


class Surrogate:
    """`steps` is how many times a `fit` improves the process's weights, while that is cheap."""

    def __init__(self, process: GaussianProcess, warp: Warp, steps: int) -> None:
        self.process = process
        self._warp = warp
        self._steps = steps
        self._fits = 0  # Since the weights last moved.

    def fit(self, features: Array, values: Array, waiting: Array) -> Array:
        """Rows that are `waiting` for a result are believed to get the mean, which is returned."""
        process = self.process
        self._values = values
        self._warped = warped = self._warp(values)
        process.condition(features, warped)
        self._fits += 1
        if self._fits > len(values) // SETTLING:
            self._fits = 0
            for _ in range(self._steps if len(values) <= 50 else 1):
                process.improve()
        if not len(waiting):
            return np.zeros(0)
        believed = process.predict(waiting)[0]
        process.condition(np.vstack([features, waiting]), np.append(warped, believed))
        return self.unwarped(believed)

    def unwarped(self, warped: Array) -> Array:
        """Return the process's predictions in the quantity's own unit."""
        return _along(warped, *self._curve()[::-1])

    def _curve(self) -> tuple[Array, Array]:
        """Return the warp, as a few ascending points."""
        known = np.flatnonzero(np.isfinite(self._values))
        rows = known[np.unique(self._warped[known], return_index=True)[1]]
        return self._values[rows], self._warped[rows]

    def chance_below(self, bound: float, mean: Array, deviation: Array) -> Array:
        chance: Array = scipy.special.ndtr(
            (_along(np.array(bound), *self._curve()) - mean) / deviation
        )
        return chance

    def reach(self, mean: Array, deviation: Array, edges: Array) -> Array:
        """Return the expected improvement on each ascending edge, in the quantity's own unit.

        The warp is taken as straight between the edges and some quantiles of the values.
        """
        values, warped = self._curve()
        knots = np.union1d(edges, values[:: max(1, len(values) // 6)])
        warped_knots = _along(knots, values, warped)
        gains = expected_improvement(warped_knots[:, None] - mean, deviation)
        slopes = np.diff(knots) / np.diff(warped_knots).clip(1e-9)
        first = gains[0] * _slope(warped, values)
        steps = np.vstack([first, np.diff(gains, axis=0) * slopes[:, None]])
        return steps.cumsum(0)[knots.searchsorted(edges)]


def _slope(x: Array, y: Array) -> float:
    """Return the slope over the first quarter of a curve."""
    end = 1 + len(x) // 4
    return float((y[end] - y[0]) / (x[end] - x[0])) if len(x) > 1 else 1.0


def _along(at: Array, x: Array, y: Array) -> Array:
    """Return a curve's value, carried on straight beyond its ends."""
    before = np.minimum(at - x[0], 0)
    beyond = np.maximum(at - x[-1], 0)
    found: Array = np.interp(at, x, y) + before * _slope(x, y) + beyond * _slope(x[::-1], y[::-1])
    return found
