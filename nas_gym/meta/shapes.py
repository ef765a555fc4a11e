"""All that candidates and their features use of a space, in terms that suit any space."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.space import Space

FEW = 12  # An ordered choice with more values than this is known by its order alone.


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
    """A space in which the numbers of each list are in ascending order, and -1 is inactive.

    A *point* is an architecture in those terms, padded to the width of the batch.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.length = len(space.sizes)
        orders = [_order_of(values) for values in space.values]
        self._ordered = [order is not None for order in orders]
        names = list(map(repr, space.values))
        self._families = [names.index(name) for name in names]
        # For each choice whose values are listed in another order, the two ways to translate.
        self._sorted = {
            c: (order, np.append(order.argsort(), -1))
            for c, order in enumerate(orders)
            if order is not None and (np.diff(order) < 0).any()
        }

    def describe(self, rows: Array | slice, shapes: Shapes) -> None:
        """Make this the space of those searches."""
        shapes.lengths[rows] = self.length
        shapes.sizes[rows, : self.length] = self.space.sizes
        shapes.ordered[rows, : self.length] = self._ordered
        shapes.families[rows, : self.length] = self._families

    def choices_of(self, points: Array) -> Array:
        """Return points as the space's own rows."""
        choices: Array = np.maximum(points[:, : self.length], 0, dtype=np.int64)
        for c, (order, _) in self._sorted.items():
            choices[:, c] = order[choices[:, c]]
        return choices

    def points_of(self, choices: Array) -> tuple[Array, Array]:
        """Return the one point that stands for each architecture, and its key."""
        points, keys = self.space.answers(choices)
        for c, (_, places) in self._sorted.items():
            points[:, c] = places[points[:, c]]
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


def _order_of(values: tuple[object, ...]) -> Array | None:
    """Return the places of three or more numbers in ascending order. A long list of numbers may
    have a few other values, such as None, which come last."""
    numbers = [v if isinstance(v, Real) and not isinstance(v, bool) else np.nan for v in values]
    count = np.count_nonzero(~np.isnan(np.array(numbers, float)))
    is_ordered = count > FEW or count == len(values) > 2
    return np.argsort(np.array(numbers, float), kind="stable") if is_ordered else None
