"""How the policies use the order of a choice, and how their defaults follow the budget.

A policy picks one of a few equal bins of an ordered choice, and the value is uniform within that
bin. What it learns of a bin is shared with the neighbours.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing.proposer import Proposer, Translated
from nas_gym.kernels.jit import Array, kernel, simd_inner
from nas_gym.kernels.simd import f32
from nas_gym.kernels.streams import below, seed_streams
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
    """Return a mask of the choices whose logits share their gradients. With no bins, none do."""
    return space.ordered & (space.sizes > 3) & (bins > 0)


@simd_inner
def share_with_neighbours(d_logits: Array) -> None:
    """Smooth the gradient of one choice's logits, and keep its sum."""
    before = d_logits[0]
    for k in range(len(d_logits)):
        own = d_logits[k]
        after = d_logits[min(k + 1, len(d_logits) - 1)]
        d_logits[k] = f32(0.5) * own + f32(0.25) * (before + after)
        before = own


class Bins:
    """`space` is the one that a policy sees, where an ordered choice is a few ascending bins."""

    def __init__(self, whole: Space, bins: int, seeds: Sequence[int]) -> None:
        ordered = ordered_choices(whole, bins)
        sizes = np.where(ordered, np.minimum(whole.sizes, bins), whole.sizes)
        # These have an entry for each value of each choice. Other choices stay as they are listed.
        listed = np.concatenate([np.arange(size) for size in whole.sizes])
        ranks = np.where(ordered.repeat(whole.sizes), whole.ranks, listed)
        self._by_rank = np.where(ordered.repeat(whole.sizes), whole.by_rank, listed)
        self._bins = ranks * sizes.repeat(whole.sizes) // whole.sizes.repeat(whole.sizes)
        self._offsets = whole.offsets
        self._streams = seed_streams(seeds, "bins")
        self.space = whole
        if (self._bins != listed).any():
            choices = dict(zip(whole.names, map(range, sizes), strict=True))
            self.space = Space(choices, ordered=dict(zip(choices, ordered.tolist(), strict=True)))

    def values(self, bins: Array, rows: Array) -> Array:
        """Return a uniform value of each bin, for the rows in the mask."""
        choices = np.array(bins, np.int64)
        _draw(rows, self.space.sizes, self._offsets, self._by_rank, self._streams, choices)
        return choices

    def bins_of(self, choices: Array) -> Array:
        bins: Array = self._bins.take(self._offsets[:-1] + choices)
        return bins


@kernel
def _draw(
    rows: Array, bins: Array, offsets: Array, by_rank: Array, streams: Array, choices: Array
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for c in range(len(bins)):
                size = offsets[c + 1] - offsets[c]
                first = -(-choices[row, c] * size // bins[c])
                end = -(-(choices[row, c] + 1) * size // bins[c])
                choices[row, c] = by_rank[offsets[c] + first + below(streams, row, end - first)]


def binned(
    space: Space, count: int, seeds: Sequence[int], make: Callable[[Space], Proposer]
) -> Proposer:
    """Return the proposer that `make` gives for the space, with its ordered choices in bins."""
    bins = Bins(space, count, seeds)
    proposer = make(bins.space)
    return proposer if bins.space is space else Translated(proposer, bins.values, bins.bins_of)
