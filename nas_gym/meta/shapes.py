"""All that candidates and their features use of a space, in terms that suit any space."""

import itertools
from typing import NamedTuple

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


class Shapes(NamedTuple):
    """The space of each search of a batch. All but two have a column for each choice."""

    lengths: Array
    shortest: Array  # With curves, the lowest level that is trained at all.
    sizes: Array
    ordered: Array
    families: Array  # The first choice that has the same values.

    @classmethod
    def empty(cls, rows: int, width: int) -> "Shapes":
        return cls(
            lengths=np.zeros(rows, np.int64),
            shortest=np.zeros(rows, np.int64),
            sizes=np.ones((rows, width), np.int64),
            ordered=np.zeros((rows, width), np.bool_),
            families=np.zeros((rows, width), np.int64),
        )


class SpaceView:
    """A space in terms of points.

    A *point* has the rank of each value, or -1 for an inactive choice, and is padded to the width
    of the batch. `ordered` is the space's `ordered`, or its `numeric` for the candidates' model.
    """

    def __init__(self, space: Space, ordered: Array) -> None:
        self.space = space
        self.ordered = ordered
        self.length = len(space.sizes)
        # For each choice that is listed in another order: its indices by rank, and the reverse.
        self._reordered: dict[int, tuple[Array, Array]] = {}
        for c, (start, end) in enumerate(itertools.pairwise(space.offsets)):
            if ordered[c] and (np.diff(space.ranks[start:end]) < 0).any():
                ranks = np.append(space.ranks[start:end], INACTIVE)
                self._reordered[c] = (space.by_rank[start:end], ranks)

    def describe(self, rows: Array | slice, shapes: Shapes) -> None:
        """Make this the space of those searches."""
        shapes.lengths[rows] = self.length
        shapes.shortest[rows] = self.space.fidelity.shortest
        shapes.sizes[rows, : self.length] = self.space.sizes
        shapes.ordered[rows, : self.length] = self.ordered
        shapes.families[rows, : self.length] = self.space.families

    def choices_of(self, points: Array) -> Array:
        """Return points as the space's own rows."""
        choices: Array = np.maximum(points[:, : self.length], 0, dtype=np.int64)
        for c, (by_rank, _) in self._reordered.items():
            choices[:, c] = by_rank[choices[:, c]]
        return choices

    def points_of(self, choices: Array) -> tuple[Array, Array]:
        """Return the one point that stands for each architecture, and its key."""
        points, keys = self.space.answers(choices)
        for c, (_, ranks) in self._reordered.items():
            points[:, c] = ranks[points[:, c]]
        return points, keys

    def resolve(
        self, rows: Array, drafts: Array, counts: Array, keys: Array, streams: Array | None
    ) -> None:
        """Turn the first `counts` drafts of those searches into points, and write their keys.

        With `streams`, the space draws the drafts itself, and so most of them are valid.
        """
        searches, indices = np.nonzero(np.arange(drafts.shape[1]) < counts[rows, None])
        if not len(searches):
            return
        searches = rows[searches]
        if streams is None:
            choices = self.choices_of(drafts[searches, indices])
        else:
            choices = np.zeros((len(searches), self.length), np.int64)
            self.space.sample(streams[searches, indices], np.ones(len(choices), np.bool_), choices)
        drafts[searches, indices, : self.length], keys[searches, indices] = self.points_of(choices)

    def resolve_masked(
        self, rows: Array, drafts: Array, counts: Array, keys: Array, streams: Array | None
    ) -> None:
        """Do the same for a mask of searches that are all in this space."""
        self.resolve(np.flatnonzero(rows), drafts, counts, keys, streams)
