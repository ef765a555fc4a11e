"""A batch of searches whose agent is too elaborate to gain from running them in step."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from nas_agents.proposing.aims import Aims
from nas_agents.proposing.proposer import Proposer
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


class OneSearch(Protocol):
    def ask(self) -> Array:
        """The next choices."""

    def tell(self, choices: Array, result: Array) -> None:
        """A result that is not from the cache, as a row of the aims."""


class EachRow(Proposer):
    """Asks and tells an object for each search."""

    def __init__(self, space: Space, aims: Aims, searches: Sequence[OneSearch]) -> None:
        self._aims, self._searches = aims, list(searches)
        self._choices = np.zeros((len(searches), len(space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        for row in np.flatnonzero(active):
            self._choices[row] = self._searches[row].ask()
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        results = self._aims.results(reward, info)
        for row in np.flatnonzero(info["evaluated"] & ~info["cached"]):
            self._searches[row].tell(info["choices"][row], results[row])
