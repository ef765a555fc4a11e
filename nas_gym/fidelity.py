"""A space whose last choice says how long to train."""

from collections.abc import Sequence

from nas_gym.derived import ExtendedSpace
from nas_gym.errors import ArgumentError
from nas_gym.levels import Fidelity
from nas_gym.space import Space


class FidelitySpace(ExtendedSpace):
    """The choices of `base`, and then `fidelity`: how long to train.

    A task on this space gives the total cost up to a level. Samples are at the highest level.

    Args:
        base: The space of the architectures.
        levels: The values of `fidelity` in ascending order, such as epochs.
        carries_on: Whether a training can go on from a lower level, so that a search charges only
            what it adds. Otherwise each level is a training of its own.
    """

    def __init__(self, base: Space, levels: Sequence[float], carries_on: bool = True) -> None:
        if "fidelity" in base.names:
            raise ArgumentError("no choice may be named 'fidelity' when the search adds that one")
        super().__init__(base, "fidelity", levels, usual=len(levels) - 1)
        self.fidelity = Fidelity(tuple(levels), carries_on)

    @property
    def without_fidelity(self) -> Space:
        return self.base
