"""A fixed list of architectures, built on past data sets so that its members complement each other.

The next member is the one that most raises the mean, over the past data sets, of the best score
that the list has on each. When none would raise it, a new list begins among those that are left.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing import Proposer
from nas_agents.transfer.folder import PastSettings, TrainedAgent, load
from nas_agents.transfer.prior import CANDIDATES, QUANTILE, REGRET, shortlist
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.space import Space

LENGTH = 500


class Portfolio(TrainedAgent):
    """Tries a fixed list that `nas-gym train` built on other data sets, then uniform samples."""

    name = "portfolio"

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: PastSettings) -> Proposer:
        trained = load(self.name, settings.trained)
        members = trained.architectures_in(problem.space)[trained.portfolio]
        return _InOrder(problem.space, members, seed_streams(seeds, "policy"))


def greedy_list(past: Array, rng: np.random.Generator) -> Array:
    """Return indices in `past[scale, data set, architecture]`, in the order to try them."""
    indices = shortlist(past[QUANTILE], CANDIDATES, rng)
    scores = past[REGRET][:, indices]
    members: list[int] = []
    reached = lowest = scores.min(1, keepdims=True)
    while len(members) < min(LENGTH, len(indices)):
        gains = np.maximum(scores - reached, 0).sum(0)
        gains[members] = -1
        if gains.max() > 0 or reached is lowest:
            members.append(int(gains.argmax()))
            reached = np.maximum(reached, scores[:, members[-1:]])
        else:
            reached = lowest
    return indices[members]


class _InOrder(Proposer):
    def __init__(self, space: Space, members: Array, streams: Array) -> None:
        self._space = space
        self._members = members
        self._streams = streams
        self._next = np.zeros(len(streams), np.int64)

    def ask(self, active: Array) -> Array:
        choices: Array = self._members.take(self._next, 0, mode="clip")
        self._space.sample(self._streams, active & (self._next >= len(self._members)), choices)
        self._next += active
        return choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        """The list is fixed."""
