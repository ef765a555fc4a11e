"""A space of sampled settings, in which the nearest listed one answers any proposal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, inlined, kernel
from nas_gym.listed import Arrays, ListedSpace
from nas_gym.ranges import Ordered
from nas_gym.space import INVALID

_BLOCK = 64  # Loops over fewer are too short to be vectorised.
_LOW_HALF = 0xFFFFFFFF


class NearestSpace(ListedSpace):
    """The distance is Euclidean. Each choice's numbers are scaled to run from 0 to 1, and a name
    is at a distance of 1 from every other value. Of equally near settings, the lowest key wins.

    A choice lists its names, if it has any, and then its numbers in ascending order.
    """

    snaps = True

    def __init__(self, choices: Mapping[str, Sequence[Any]], arrays: Arrays) -> None:
        ranges = dict(choices)
        coordinates = list[float]()
        for (name, values), column in zip(choices.items(), arrays["encodings"].T, strict=True):
            numbers = [value for value in values if not isinstance(value, str)]
            # Distances are cut off at 1, so names need only lie that far from everything.
            coordinates += range(-1, len(numbers) - len(values) - 1, -1)
            if numbers:
                counts = np.bincount(column, minlength=len(values))
                ordered = _evenly_spread(numbers, counts[-len(numbers) :])
                coordinates += ordered.positions.tolist()
                if len(numbers) == len(values) > 1:
                    ranges[name] = ordered
        super().__init__(ranges, arrays)
        self._coordinates = np.array(coordinates, np.float32)
        self._index = _Index.of(self._coordinates[self.offsets[:-1] + self.encodings])

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        super().identify(choices, rows, keys)
        bounds = np.empty(len(self._index.keys), np.float32)
        scratch = (bounds, np.empty(len(self.sizes), np.float32), np.empty(_BLOCK, np.float32))
        _find_nearest(self._coordinates, self.offsets, self._index, *scratch, choices, rows, keys)


class _Index(NamedTuple):
    """The settings in blocks of neighbours, so that most blocks can be ruled out by their boxes."""

    keys: Array  # By block and place. A block is filled up with copies of its own settings.
    points: Array  # By block, choice and place.
    lows: Array  # By choice and block.
    highs: Array

    @classmethod
    def of(cls, points: Array) -> "_Index":
        keys = np.array(
            [np.resize(block, _BLOCK) for block in _split(np.arange(len(points)), points)]
        )
        by_block = np.ascontiguousarray(points[keys].transpose(0, 2, 1))
        return cls(keys, by_block, by_block.min(2).T.copy(), by_block.max(2).T.copy())


def _split(keys: Array, points: Array) -> list[Array]:
    """Halve the settings along the choice in which they vary most, until they fit into blocks."""
    if len(keys) <= _BLOCK:
        return [keys]
    widest = points[keys].var(0).argmax()
    ordered = keys[points[keys, widest].argsort(kind="stable")]
    middle = _BLOCK * math.ceil(len(keys) / (2 * _BLOCK))
    return _split(ordered[:middle], points) + _split(ordered[middle:], points)


def _evenly_spread(numbers: Sequence[float], counts: Array) -> Ordered:
    """Return the numbers on the scale, linear or logarithmic, that spreads rows more evenly."""

    def unevenness(points: Array) -> float:
        gaps = np.diff([(x - x[0]) / (x[-1] - x[0] or 1) for x in (points, ranks)], axis=0)
        return round(float(np.sum(counts * np.abs(gaps))), 6)

    points = np.array(numbers, float)
    ranks = np.cumsum(counts) - counts / 2
    return Ordered(numbers, numbers[0] > 0 and unevenness(np.log(points)) < unevenness(points))


@kernel
def _find_nearest(
    coordinates: Array,
    offsets: Array,
    index: _Index,
    bounds: Array,
    point: Array,
    distances: Array,
    choices: Array,
    rows: Array,
    keys: Array,
) -> None:
    for row in range(len(rows)):
        if not rows[row] or keys[row] != INVALID:
            continue
        for block in range(len(bounds)):
            bounds[block] = 0
        for c in range(len(point)):
            point[c] = coordinate = coordinates[offsets[c] + choices[row, c]]
            lows = index.lows[c]
            highs = index.highs[c]
            for block in range(len(bounds)):
                gap = max(max(lows[block] - coordinate, coordinate - highs[block]), np.float32(0))
                bounds[block] += min(gap * gap, np.float32(1))
        # Distances are in the order of their bits, and a minimum of integers vectorises.
        bits = bounds.view(np.int32)
        first = np.int64(bits[0]) << 32
        for block in range(len(bits)):
            first = min(first, np.int64(bits[block]) << 32 | block)
        first &= _LOW_HALF
        least = _nearest_in(first, index, point, distances)
        for block in range(len(bits)):
            if bits[block] <= least >> 32 and block != first:
                least = min(least, _nearest_in(block, index, point, distances))
        keys[row] = least & _LOW_HALF


@inlined
def _nearest_in(block: int | np.int64, index: _Index, point: Array, distances: Array) -> np.int64:
    """Return the bits of the least distance in a block, with its setting's key below them."""
    for k in range(len(distances)):
        distances[k] = 0
    for c in range(len(point)):
        column = index.points[block, c]
        coordinate = point[c]
        for k in range(len(distances)):
            gap = column[k] - coordinate
            distances[k] += min(gap * gap, np.float32(1))
    bits = distances.view(np.int32)
    keys = index.keys[block]
    least = np.int64(bits[0]) << 32 | keys[0]
    for k in range(len(bits)):
        least = min(least, np.int64(bits[k]) << 32 | keys[k])
    return np.int64(least)
