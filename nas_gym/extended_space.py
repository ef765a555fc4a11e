"""A space with one more choice at its end, such as a fidelity or a data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym.choices import Switch
from nas_gym.kernels.jit import Array, kernel
from nas_gym.space import INVALID, Space


class ExtendedSpace(Space):
    """The choices of `base`, and then one more.

    A key is the base's key times the number of that choice's values, plus the value's place. Keys
    that are hashes lose their top bits to make room, so a base's key cannot be had back from one.
    """

    def __init__(self, base: Space, name: str, values: Sequence[Any]) -> None:
        super().__init__({**base.choices, name: tuple(values)})
        self.base = base
        self.snaps = base.snaps

    @staticmethod
    def architectures(choices: Array) -> Array:
        """Return the rows without their last choice."""
        return np.ascontiguousarray(choices[:, :-1])

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self._identify_architectures(choices, rows, keys)
        _add_last_choice(choices, int(self.sizes[-1]), keys)

    def _identify_architectures(self, choices: Array, rows: Array, keys: Array) -> None:
        self.base.identify(self.architectures(choices), rows, keys)

    def snap(self, choices: Array, rows: Array) -> None:
        architectures = self.architectures(choices)
        self.base.snap(architectures, rows)
        choices[:, :-1] = architectures

    def canonical(self, choices: Array) -> Array:
        return np.column_stack([self.base.canonical(self.architectures(choices)), choices[:, -1]])

    def features(self, choices: Array) -> list[Array]:
        return self.base.features(self.architectures(choices))

    def graph(self, choices: Array) -> dict[str, Array]:
        return self.base.graph(self.architectures(choices))

    def inactive(self, choices: Sequence[int]) -> list[bool]:
        return [*self.base.inactive(choices[:-1]), False]

    def switches(self) -> list[Switch]:
        return self.base.switches()


@kernel
def _add_last_choice(choices: Array, count: int, keys: Array) -> None:
    room = 2**62 // count
    for row in range(len(keys)):
        if keys[row] != INVALID:
            key = keys[row] if keys[row] < room else keys[row] % room  # Division is slow.
            keys[row] = key * count + choices[row, -1]
