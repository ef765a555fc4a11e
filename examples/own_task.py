"""A lookup task of your own, with validity and isomorphism. From this folder:

nas-gym compare own_task:Branches-v0 --agents random,evolution --set branches=6
"""

from typing import Any

import numpy as np

import nas_gym
from nas_gym.space import Space
from nas_gym.task import LookupTask

OPERATIONS = ["none", "skip", "pool", "conv3", "conv5"]


class Unordered(Space):
    """Branches are summed, so their order does not matter. One at least must not be "none"."""

    def identify(self, choices: Any, rows: Any, keys: Any) -> None:
        super().identify(np.sort(choices), rows & choices.any(1), keys)


class Branches(LookupTask):
    def __init__(self, branches: int = 8) -> None:
        self.space = Unordered({f"branch_{k}": OPERATIONS for k in range(branches)})

    def evaluate(self, choices: Any, keys: Any, streams: Any, score: Any, cost: Any) -> None:
        counts = (choices[:, :, None] == np.arange(len(OPERATIONS))).sum(1)
        score[:] = np.tanh(np.sqrt(counts) @ [0, 0.1, 0.05, 0.3, 0.35])  # A stand-in for a table.
        cost[:] = 1 + counts @ [0, 0, 1, 9, 25]


nas_gym.register("Branches-v0", "own_task:Branches")
