"""How much a normally distributed result is expected to add to the best score, or to a front.

Lower is better throughout.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its slow part, special, loads on first use.

from nas_gym.kernels.jit import Array

MOST_BOXES = 500  # With four objectives or so there are more, and the smallest are dropped.


def expected_improvement(gain: Array, deviation: Array) -> Array:
    """Return the expectation of max(0, x), where x is normal with the mean `gain`."""
    z = gain / deviation
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return deviation * (z * scipy.special.ndtr(z) + density)


class NonDominatedRegion(NamedTuple):
    """The results that beat a reference point and that no point of a front dominates, as disjoint
    boxes with a row each."""

    lower: Array
    upper: Array

    @classmethod
    def of(cls, front: Array, reference: Array) -> "NonDominatedRegion":
        """`front` is in order of its first column."""
        if len(reference) == 2:  # A staircase.
            lefts = np.append(-np.inf, front[:, 0])
            tops = np.append(reference[1], front[:, 1])
            lower = np.column_stack([lefts, np.full(len(lefts), -np.inf)])
            return cls(lower, np.column_stack([np.append(front[:, 0], reference[0]), tops]))
        boxes = cls(np.full((1, len(reference)), -np.inf), reference[None])
        corner = front.min(0) - 0.1 * (reference - front.min(0))
        for point in front:
            boxes = boxes._without(point)
            if len(boxes.lower) > MOST_BOXES:
                volumes = (boxes.upper - np.maximum(boxes.lower, corner)).prod(1)
                kept = np.argsort(-volumes, kind="stable")[:MOST_BOXES]
                boxes = cls(boxes.lower[kept], boxes.upper[kept])
        return boxes

    def _without(self, point: Array) -> "NonDominatedRegion":
        """Take away what the point dominates."""
        cut = (point < self.upper).all(1)
        lowers = [self.lower[~cut]]
        uppers = [self.upper[~cut]]
        lower = self.lower[cut]
        upper = self.upper[cut]
        for k, value in enumerate(point):  # Of what remains, slice off what is better in k.
            better = lower[:, k] < value
            lowers.append(lower[better])
            uppers.append(upper[better])
            uppers[-1][:, k] = value
            lower[better, k] = value
        return NonDominatedRegion(np.concatenate(lowers), np.concatenate(uppers))

    def expected_gain(self, reaches: Sequence[Callable[[Array], Array]]) -> Array:
        """Return each candidate's expected gain in hypervolume, if its objectives are independent.

        `reaches[k](edges)` is the expected improvement in objective k on each of the ascending
        edges: a row per edge, and a column per candidate.
        """
        volumes = np.ones((len(self.lower), 1))
        for k, reach in enumerate(reaches):
            both = np.array([self.lower[:, k], self.upper[:, k]])
            edges = np.unique(np.append(both, -np.inf))
            gains = reach(edges[1:])
            gains = np.vstack([np.zeros_like(gains[0]), gains])
            lower, upper = edges.searchsorted(both)
            volumes = volumes * (gains[upper] - gains[lower])
        total: Array = volumes.sum(0)
        return total
