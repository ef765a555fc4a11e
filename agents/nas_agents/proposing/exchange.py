"""The proposals and results of one search, whose trials may end in any order."""

from typing import Any

import numpy as np

from nas_agents.proposing.proposer import Proposer
from nas_gym.episodes.rewards import Rewards
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome
from nas_gym.search.search import Search
from nas_gym.space import INVALID, Space

_DRAWS = 2000  # `draw` gives up after this many proposals that are nothing new...
_DRAWS_PENDING = 100  # ...or this many that are already being scored.


class Exchange:
    """Every result passes through a `Search` and its `Rewards`, as in an environment. So the agent
    hears here what it would hear there."""

    def __init__(self, space: Space, proposer: Proposer, search: Search, rewards: Rewards) -> None:
        self.search = search
        self.pending: dict[int, Any] = {}  # By key, the proposer's note.
        self._space = space
        self._proposer = proposer
        self._rewards = rewards
        self._one = np.ones(1, np.bool_)
        # By key, the reward that the caller gave, or None for one that follows from the score.
        self._told: dict[int, float | None] = {}
        self._drawn = 0

    def has_heard(self, key: int) -> bool:
        return key in self._told

    def identify(self, choices: Array | list[int]) -> tuple[int, list[int]]:
        """Return the key, and the architecture that answers the proposal."""
        rows = np.array([choices], np.int64)
        if self._space.snaps:
            self._space.snap(rows, self._one)
        return self._space.keys(rows).item(), rows[0].tolist()

    def _may_draw(self, draws: int) -> bool:
        return draws < _DRAWS

    def draw(self) -> list[int] | None:
        """Return an architecture that is neither told nor pending, if the agent finds one."""
        first = self._drawn
        clashes = 0
        while clashes < _DRAWS_PENDING and self._may_draw(self._drawn - first):
            self._drawn += 1
            key, choices = self.identify(self._proposer.ask(self._one)[0])
            if key in self.pending:
                clashes += 1
            elif key == INVALID or key in self._told:
                self.search.tell(choices, Outcome())  # It needs no trial.
                self._pass_on(choices, self._told.get(key))
            else:
                self.pending[key] = self._proposer.note()
                return choices
        return None

    def tell(self, choices: list[int], outcome: Outcome, reward: float | None = None) -> None:
        """Give the search a new result, and the agent its reward."""
        self.search.tell(choices, outcome)
        key = self.search.out.keys.item()
        self._told[key] = reward
        self._proposer.recall(self.pending.pop(key, None))
        self._pass_on(choices, reward)

    def _pass_on(self, choices: list[int], reward: float | None) -> None:
        """Tell the agent of what the search has just evaluated."""
        self._rewards.apply(reward)
        info = self._rewards.info | self.search.info | {"choices": np.array([choices])}
        copies = {key: array.copy() for key, array in info.items()}
        self._proposer.tell(self._rewards.reward.copy(), copies)
