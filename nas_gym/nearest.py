"""A space of sampled settings, in which the nearest listed one answers any proposal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym.kernels.jit import Array, kernel
from nas_gym.listed import Arrays, ListedSpace
from nas_gym.ranges import Ordered
from nas_gym.space import INVALID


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
        self._points = self._coordinates[self.offsets[:-1] + self.encodings].T.copy()

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        super().identify(choices, rows, keys)
        distances = np.empty(self._points.shape[1], np.float32)
        _find_nearest(self._coordinates, self.offsets, self._points, distances, choices, rows, keys)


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
    points: Array,
    distances: Array,
    choices: Array,
    rows: Array,
    keys: Array,
) -> None:
    for row in range(len(rows)):
        if rows[row] and keys[row] == INVALID:
            for k in range(len(distances)):
                distances[k] = 0
            for c in range(len(points)):
                coordinate = coordinates[offsets[c] + choices[row, c]]
                column = points[c]
                for k in range(len(distances)):
                    gap = column[k] - coordinate
                    distances[k] += min(gap * gap, np.float32(1))
            # Distances are in the order of their bits, and a minimum of integers vectorises.
            bits = distances.view(np.int32)
            least = np.int64(bits[0]) << 32
            for k in range(len(bits)):
                least = min(least, np.int64(bits[k]) << 32 | k)
            keys[row] = least & 0xFFFFFFFF
