"""Which architecture a row of choices stands for, and how long it is trained."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TO_THE_END = (math.inf,)


@dataclass(frozen=True)
class Fidelity:
    """The `fidelity` of a space, of a goal, and of a record's `about`.

    With learning curves, a row's last choice is the index of its level. Without them there is one
    level, a row is only its architecture, and this object is false. Methods take a row or a batch.

    Attributes:
        levels: How long an architecture can be trained, in ascending order, such as in epochs.
        carries_on: Whether a training can go on from one level to a higher one.
    """

    levels: tuple[float, ...] = _TO_THE_END
    carries_on: bool = False

    def __bool__(self) -> bool:
        return self.levels != _TO_THE_END

    @property
    def full(self) -> int:
        """The index of the highest level."""
        return len(self.levels) - 1

    @property
    def shortest(self) -> int:
        """The index of the lowest level that is trained at all. A table may have an epoch 0."""
        return min(bisect.bisect_right(self.levels, 0), self.full)

    def architectures(self, choices: ArrayLike) -> NDArray[np.int64]:
        """Return the rows without their level. Without curves, that is no copy."""
        rows = np.asarray(choices)
        return np.ascontiguousarray(rows[..., :-1]) if self else rows

    def level(self, choices: ArrayLike) -> NDArray[np.int64]:
        """Return the index of each row's level."""
        rows = np.asarray(choices)
        if self and rows.size:
            return rows[..., -1]
        return np.zeros(rows.shape[:-1], np.int64)

    def trained_for(self, choices: ArrayLike) -> float | None:
        """Return how long one row is trained, or None if that is not a choice."""
        return self.levels[self.level(choices)] if self else None

    def at(self, architectures: ArrayLike, level: ArrayLike) -> NDArray[np.int64]:
        """Return the rows that train those architectures to the level with that index."""
        given = np.asarray(architectures)
        if not self:
            return given
        choices = np.empty((*given.shape[:-1], given.shape[-1] + 1), np.int64)
        choices[..., :-1] = given
        choices[..., -1] = level
        return choices

    def architecture_key(self, key: int) -> int:
        """Return what the keys of one architecture share at every level."""
        return key // len(self.levels)

    def key_at(self, architecture_key: int, level: int) -> int:
        """Return the key of that architecture at the level with that index."""
        return architecture_key * len(self.levels) + level

    def in_full(self, architectures: ArrayLike) -> NDArray[np.int64]:
        """Return the rows that train those architectures to the highest level."""
        return self.at(architectures, self.full)
