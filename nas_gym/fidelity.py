"""A space whose last choice says how long to train."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space


class FidelitySpace(Space):
    """The choices of `base`, then `fidelity`: one of the ascending `levels`, such as epochs.

    A key is the base's key times the number of levels, plus the level's place. A task on this
    space gives the total cost up to a level. If training `carries_on` from a lower level, a search
    charges only what is added; otherwise each level is a training of its own.
    """

    def __init__(self, base: Space, levels: Sequence[float], carries_on: bool = True) -> None:
        if "fidelity" in base.names:
            raise ArgumentError("no choice may be named 'fidelity' when the search adds that one")
        super().__init__({**base.choices, "fidelity": tuple(levels)})
        self.base, self.levels, self.carries_on = base, tuple(levels), carries_on
        self.snaps = base.snaps

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self.base.identify(_front(choices), rows, keys)
        count = len(self.levels)
        # Hashed keys lose their top bits, to make room for the level.
        np.copyto(keys, keys % (2**62 // count) * count + choices[:, -1], where=keys != INVALID)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        """Uniform architectures, at full fidelity."""
        self.base.sample(streams, rows, drawn := _front(choices))
        choices[:, :-1] = drawn
        choices[rows, -1] = len(self.levels) - 1

    def snap(self, choices: Array, rows: Array) -> None:
        self.base.snap(snapped := _front(choices), rows)
        choices[:, :-1] = snapped

    def canonical(self, choices: Array) -> Array:
        return np.column_stack([self.base.canonical(_front(choices)), choices[:, -1]])

    def features(self, choices: Array) -> list[Array]:
        return self.base.features(_front(choices))

    def graph(self, choices: Array) -> dict[str, Array]:
        return self.base.graph(_front(choices))

    def switches(self) -> list[tuple[int, int, list[int]]]:
        return self.base.switches()

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        return self.base.values_of(choices[:-1]) | {"fidelity": self.levels[choices[-1]]}

    def places_of(self, values: Any) -> list[int]:
        """With no fidelity given, the full one."""
        level = {"fidelity": values.get("fidelity", self.levels[-1])}
        rest = self.base.places_of({k: v for k, v in values.items() if k != "fidelity"})
        return rest + Space({"fidelity": self.levels}).places_of(level)


def _front(choices: Array) -> Array:
    return np.ascontiguousarray(choices[:, :-1])
