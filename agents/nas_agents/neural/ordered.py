"""How the policies use the order of a range, and how their defaults follow the budget.

A policy picks one of a few equal bins of a range, and the value is uniform within that bin. What
it learns of a bin, or of a value in a list of ascending numbers, is shared with the neighbours.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing import Proposer
from nas_gym.kernels.jit import Array, kernel, simd_inner
from nas_gym.kernels.simd import f32
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.ranges import Ordered
from nas_gym.space import Space

BINS = 8
USUAL_QUERIES = 100  # Assumed where the budget is not known, as by ask and tell.


def shortness(problem: Problem) -> float:
    """Return 1 for a search of the usual length or less, and a half for one twice as long."""
    return USUAL_QUERIES / max(problem.queries or 0, USUAL_QUERIES)


def rounded(value: float, least: float) -> float:
    """Return a default with two digits, which never falls below that of a long search."""
    return max(float(f"{value:.2g}"), least)


def ordered_choices(space: Space, bins: int) -> Array:
    """Flag the choices whose values are more than three ascending numbers. With no bins, none."""

    def ascending(values: Sequence[Any]) -> bool:
        return all(isinstance(value, Real) for value in values) and list(values) == sorted(values)

    return np.array([bins > 0 and len(values) > 3 and ascending(values) for values in space.values])


@simd_inner
def share_with_neighbours(slopes: Array) -> None:
    """Smooth the gradient of one choice's logits, and keep its sum."""
    before = slopes[0]
    for k in range(len(slopes)):
        own = slopes[k]
        after = slopes[min(k + 1, len(slopes) - 1)]
        slopes[k] = f32(0.5) * own + f32(0.25) * (before + after)
        before = own


class Bins:
    """`space` is the one that a policy sees, in which no ordered choice has more than `bins`."""

    def __init__(self, fine: Space, bins: int, seeds: Sequence[int]) -> None:
        cut = ordered_choices(fine, bins) & (fine.sizes > bins)
        each = zip(fine.choices.items(), cut, strict=True)
        coarse = {name: Ordered(range(bins)) if is_cut else own for (name, own), is_cut in each}
        self.space = Space(coarse) if cut.any() else fine
        self.cuts = bool(cut.any())
        self._sizes = fine.sizes
        self._streams = seed_streams(seeds, "bins")

    def values(self, choices: Array, rows: Array) -> Array:
        """Return a uniform value of each bin, in the flagged rows."""
        values = np.array(choices, np.int64)
        _draw_values(rows, self.space.sizes, self._sizes, self._streams, values)
        return values

    def bins_of(self, values: Array) -> Array:
        bins: Array = values * self.space.sizes // self._sizes
        return bins


@kernel
def _draw_values(rows: Array, bins: Array, sizes: Array, streams: Array, choices: Array) -> None:
    for row in range(len(rows)):
        for c in range(len(sizes) if rows[row] else 0):
            first = -(-choices[row, c] * sizes[c] // bins[c])
            end = -(-(choices[row, c] + 1) * sizes[c] // bins[c])
            choices[row, c] = first + below(streams, row, end - first)


class _Binned(Proposer):
    def __init__(self, inner: Proposer, bins: Bins) -> None:
        self._inner = inner
        self._bins = bins

    def ask(self, active: Array) -> Array:
        return self._bins.values(self._inner.ask(active), active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._inner.tell(reward, info | {"choices": self._bins.bins_of(info["choices"])})

    def note(self) -> Any:
        return self._inner.note()

    def recall(self, note: Any) -> None:
        self._inner.recall(note)


def binned(
    space: Space, bins: int, seeds: Sequence[int], make: Callable[[Space], Proposer]
) -> Proposer:
    """Return the proposer that `make` gives for the space, with its long ranges in bins."""
    cutter = Bins(space, bins, seeds)
    return _Binned(make(cutter.space), cutter) if cutter.cuts else make(space)
