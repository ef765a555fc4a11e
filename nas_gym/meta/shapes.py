"""All that candidates and their features use of a space, in terms that suit any space."""

import itertools
from typing import NamedTuple

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


class Shapes(NamedTuple):
    """The space of each search of a batch. All but `lengths` have a column for each choice."""

    lengths: Array
    sizes: Array
    ordered: Array
    families: Array  # The first choice that has the same values.

    @classmethod
    def empty(cls, rows: int, width: int) -> "Shapes":
        return cls(
            lengths=np.zeros(rows, np.int64),
            sizes=np.ones((rows, width), np.int64),
            ordered=np.zeros((rows, width), np.bool_),
            families=np.zeros((rows, width), np.int64),
        )


class SpaceView:
    """A space in terms of points.

    A *point* has the rank of each value, or -1 for an inactive choice, and is padded to the width
    of the batch.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.length = len(space.sizes)
        # For each choice that is listed in another order: its indices by rank, and the reverse.
        self._reordered: dict[int, tuple[Array, Array]] = {}
        for c, (start, end) in enumerate(itertools.pairwise(space.offsets)):
            if space.numeric[c] and (np.diff(space.ranks[start:end]) < 0).any():
                ranks = np.append(space.ranks[start:end], INACTIVE)
                self._reordered[c] = (space.by_rank[start:end], ranks)

    def describe(self, rows: Array | slice, shapes: Shapes) -> None:
        """Make this the space of those searches."""
        shapes.lengths[rows] = self.length
        shapes.sizes[rows, : self.length] = self.space.sizes
        shapes.ordered[rows, : self.length] = self.space.numeric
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

    def resolve(self, rows: Array, drafts: Array, keys: Array, streams: Array | None) -> None:
        """Turn the drafts of those searches into points, and write their keys.

        With `streams`, the space draws the drafts itself, and so most of them are valid.
        """
        choices = self.choices_of(drafts[rows].reshape(-1, drafts.shape[2]))
        if streams is not None:
            self.space.sample(streams[rows].ravel(), np.ones(len(choices), np.bool_), choices)
        points, found = self.points_of(choices)
        drafts[rows, :, : self.length] = points.reshape(len(rows), -1, self.length)
        keys[rows] = found.reshape(len(rows), -1)
