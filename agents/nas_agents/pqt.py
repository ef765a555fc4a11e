"""The neural agent with Priority Queue Training (Evo-NAS paper, 4.1).

After each trial, the controller takes one step towards the best distinct architectures so far.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents.base import base_of
from nas_agents.parts.controller import Controller, ControllerSettings, controllers_that_fit
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import checks
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space

ON_TEXT = {"learning_rate": 1e-4, "entropy": 0.1, "top": 5}  # Evo-NAS paper, Figure 4.


@dataclass(frozen=True)
class QueueSettings(ControllerSettings):
    learning_rate: float = 5e-4
    entropy: float = 0.1
    top: float = 0.05  # The queue's size: a count, or, below 1, a share of all the trials.
    batch: int = 1  # How many of the queue each step trains on.

    def __post_init__(self) -> None:
        super().__post_init__()
        if checks.positive("top", self.top) >= 1:
            checks.integer("top (a share below 1, or a count)", self.top, 1, 10**9)
        checks.integer("batch", self.batch, 1, 1024)


class PQT(ProposingAgent):
    """An RNN controller trained on the best architectures so far."""

    name = "pqt"
    Settings = QueueSettings

    def _defaults(self, base: Any) -> dict[str, Any]:
        return ON_TEXT if base.task_name == "text" else {}

    def searches_at_once(self, env: Any) -> int:
        return controllers_that_fit(base_of(env).search_space, self.settings(env).hidden)

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        return QueueTrainer(Controller(space, seeds, settings), len(space.sizes), seeds, settings)


class QueueTrainer(Proposer):
    """Keeps every distinct architecture, ranked: one may re-enter the top share as trials grow."""

    def __init__(
        self, controller: Controller, length: int, seeds: Sequence[int], settings: QueueSettings
    ) -> None:
        rows = len(seeds)
        self._controller, self._top = controller, float(settings.top)
        self._streams = seed_streams(seeds, "queue")
        self._counts = np.zeros(rows, np.int64)
        # In order of arrival, the architectures and their rewards; then their places, best first.
        self._store: list[Array] = [
            np.zeros((rows, 64, length), np.int16),
            np.zeros((rows, 64)),
            np.zeros((rows, 64), np.int32),
        ]
        self.examples = np.zeros((rows, settings.batch, length), np.int64)
        self.drawn = np.zeros(rows, np.int64)
        self._weight = np.ones(rows)

    def ask(self, active: Array) -> Array:
        return self._controller.sample(active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        rows = info["valid"]
        if _insert(rows, info["cached"], info["choices"], reward, self._counts, *self._store):
            self._store = [np.concatenate([array, array], 1) for array in self._store]
        members, _, ranking = self._store
        queue = (self._top, self._counts, members, ranking)
        _draw(rows, *queue, self._streams, self.examples, self.drawn)
        self._controller.imitate(rows, self.examples, self.drawn, self._weight)


@kernel
def _insert(
    rows: Array,
    repeats: Array,
    choices: Array,
    reward: Array,
    counts: Array,
    members: Array,
    rewards: Array,
    ranking: Array,
) -> bool:
    """Returns whether the store is full."""
    full = False
    for row in range(len(rows)):
        if rows[row] and not repeats[row]:
            new = rank = counts[row]
            rewards[row, new] = reward[row]
            for c in range(choices.shape[1]):
                members[row, new, c] = choices[row, c]
            while rank > 0 and rewards[row, ranking[row, rank - 1]] < reward[row]:
                ranking[row, rank] = ranking[row, rank - 1]
                rank -= 1
            ranking[row, rank] = new
            counts[row] += 1
            full |= counts[row] == ranking.shape[1]
    return full


@kernel
def _draw(
    rows: Array,
    top: float,
    counts: Array,
    members: Array,
    ranking: Array,
    streams: Array,
    examples: Array,
    drawn: Array,
) -> None:
    """The whole queue if it fits in a batch, and otherwise a uniform sample of it."""
    batch = examples.shape[1]
    for row in range(len(rows)):
        if rows[row]:
            size = min(counts[row], max(1, int(top if top >= 1 else top * counts[row] + 1e-9)))
            drawn[row] = min(size, batch)
            for k in range(drawn[row]):
                member = ranking[row, k if size <= batch else below(streams, row, size)]
                for c in range(examples.shape[2]):
                    examples[row, k, c] = members[row, member, c]
