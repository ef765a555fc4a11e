"""A space whose last choice says how long to train."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.extended_space import ExtendedSpace
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


class FidelitySpace(ExtendedSpace):
    """The choices of `base`, and then `fidelity`: how long to train.

    A task on this space gives the total cost up to a level.

    Args:
        base: The space of the architectures.
        levels: The values of `fidelity` in ascending order, such as epochs.
        carries_on: Whether a training can go on from a lower level, so that a search charges only
            what it adds. Otherwise each level is a training of its own.
    """

    def __init__(self, base: Space, levels: Sequence[float], carries_on: bool = True) -> None:
        if "fidelity" in base.names:
            raise ArgumentError("no choice may be named 'fidelity' when the search adds that one")
        super().__init__(base, "fidelity", levels)
        self.levels = tuple(levels)
        self.carries_on = carries_on

    def in_full(self, architectures: Array) -> Array:
        """Return architectures of `base` as rows of this space, at the highest fidelity."""
        choices = np.full((len(architectures), len(self.sizes)), len(self.levels) - 1)
        choices[:, :-1] = architectures
        return choices

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        """Overwrite the flagged rows with uniform architectures, at full fidelity."""
        architectures = self.architectures(choices)
        self.base.sample(streams, rows, architectures)
        choices[rows] = self.in_full(architectures[rows])

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        return self.base.values_of(choices[:-1]) | {"fidelity": self.levels[choices[-1]]}

    def places_of(self, values: Any) -> list[int]:
        """Return the places of values by name. If they have no fidelity, it is the full one."""
        level = {"fidelity": values.get("fidelity", self.levels[-1])}
        rest = self.base.places_of({k: v for k, v in values.items() if k != "fidelity"})
        return rest + Space({"fidelity": self.levels}).places_of(level)


def without_fidelity(space: Space) -> Space:
    """Return the space of the architectures alone."""
    return space.base if isinstance(space, FidelitySpace) else space
