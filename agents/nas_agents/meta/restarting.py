"""Searches in which a policy proposes whole architectures, as it does in LearnToSearch-v0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.meta.acting import Acting
from nas_agents.proposing import Proposer
from nas_gym.kernels.jit import Array, flags
from nas_gym.kernels.streams import seed_streams
from nas_gym.meta.searches import TrialsSeen
from nas_gym.space import Space


class Restarting(Proposer):
    """The observation has room for `queries` trials, and starts empty again once it is full.

    After a whole episode of nothing new, an episode of uniform samples keeps the search going.
    """

    def __init__(self, space: Space, seeds: Sequence[int], act: Acting, queries: int) -> None:
        self._space = space
        self._act = act
        self._queries = queries
        self._seen = TrialsSeen(len(seeds), space.sizes, queries)
        self._streams = seed_streams(seeds, "policy")
        self._repeats = np.zeros(len(seeds), np.int64)
        self._uniform = np.zeros(len(seeds), np.bool_)

    def ask(self, active: Array) -> Array:
        choices = self._act(self._seen.observation, active & ~self._uniform)
        self._space.sample(self._streams, active & self._uniform, choices)
        return choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        rows = flags(info["evaluated"])
        self._repeats += rows & (info["cached"] | ~info["valid"])
        self._seen.add(rows, info["choices"], info["valid"], reward)
        full = self._seen.steps == self._queries
        self._uniform[full] = self._repeats[full] == self._queries
        self._repeats[full] = 0
        self._seen.begin(full)
        self._act.begin(full)
