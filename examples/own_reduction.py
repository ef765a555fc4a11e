"""A reduction of your own. From this folder:

nas-gym compare CountSeq-v0 --set reduction=own_reduction:Dials --set n=5 --agents random,reinforce
"""

from typing import Any

import numpy as np

from nas_gym.reductions import Reduction
from nas_gym.space import Space


class Dials(Reduction):
    """From a random architecture, each action turns one choice to its next or previous value."""

    def __init__(self, space: Space, rows: int, turns: int = 10) -> None:
        length = len(space.sizes)
        super().__init__(space, rows, features=length + 1, actions=2 * length, steps=turns)

    def reset(self, rows: Any, streams: Any) -> None:
        self.space.sample(streams, rows, self.choices)
        self.steps[rows] = 0
        self.observe()

    def step(self, actions: Any, rows: Any) -> int:
        choice, down = np.divmod(actions[rows], 2)
        turned = self.choices[rows, choice] + 1 - 2 * down
        self.choices[rows, choice] = turned % self.space.sizes[choice]
        self.steps[rows] += 1
        self.done[:] = rows & (self.steps == self.max_steps)
        self.observe()
        return int(self.done.sum())

    def observe(self) -> None:
        self.observation[:, :-1] = self.choices / self.space.sizes
        self.observation[:, -1] = 1 - self.steps / self.max_steps
