"""An agent that runs many seeds at once, as the built-in ones do. From this folder:

nas-gym compare CountSeq-v0 --agents own_fast_agent:Climber,evolution --seeds 1000
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels import below, kernel, seed_streams
from nas_gym.space import Space


@kernel
def redraw_one(active: Any, sizes: Any, streams: Any, choices: Any) -> None:
    for row in range(len(active)):
        if active[row]:
            c = below(streams, row, len(sizes))
            choices[row, c] = below(streams, row, sizes[c])


class Climbs(Proposer):
    """A row for each seed, with a random stream of its own."""

    def __init__(self, space: Space, seeds: Sequence[int]) -> None:
        self.space, self.streams = space, seed_streams(seeds, "climber")
        self.best = np.zeros((len(seeds), len(space.sizes)), np.int64)
        self.best_reward = np.full(len(seeds), -np.inf)

    def ask(self, active: Any) -> Any:
        choices = self.best.copy()
        redraw_one(active, self.space.sizes, self.streams, choices)
        self.space.sample(self.streams, active & (self.best_reward == -np.inf), choices)
        return choices

    def tell(self, reward: Any, info: dict[str, Any]) -> None:
        better = info["valid"] & (reward >= self.best_reward)
        self.best[better], self.best_reward[better] = info["choices"][better], reward[better]


class Climber(ProposingAgent):
    """Redraw one choice, and keep the change if it is no worse."""

    keeps_arrays = False

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: Any) -> Proposer:
        return Climbs(problem.space, seeds)
