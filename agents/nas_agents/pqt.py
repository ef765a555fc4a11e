"""The neural agent with Priority Queue Training (Evo-NAS paper, 4.1).

queue = the `top` best distinct architectures so far
After each trial, the controller takes one step up:  mean over the queue of log p + entropy * H(p)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nas_agents.base import Problem, problem_of
from nas_agents.neural.controller import Controller, ControllerSettings, controllers_that_fit
from nas_agents.neural.ordered import BINS, binned, rounded, shortness
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import checks
from nas_gym.kernels.jit import Array, flags, floats, hot_kernel, integers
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


class PQT(ProposingAgent[QueueSettings]):
    """An RNN controller trained on the best architectures so far."""

    name = "pqt"
    Settings = QueueSettings
    keeps_arrays = False
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": {"bins": BINS, "batch": 4, "entropy": 0.4},
        "reductions": {},
        "evo-nas-count": {},
        "evo-nas-text": ON_TEXT,
    }

    def _read_preset(self, preset: Mapping[str, Any], problem: Problem) -> Mapping[str, Any]:
        if self._preset(problem) != "default":
            return preset
        rate = rounded(0.005 * shortness(problem), QueueSettings.learning_rate)
        return {**preset, "learning_rate": rate}

    def searches_at_once(self, env: Any) -> int:
        return controllers_that_fit(problem_of(env).space, self.settings(env).hidden)

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: QueueSettings) -> Proposer:
        def trainer(space: Space) -> Proposer:
            controller = Controller(space, seeds, settings)
            return QueueTrainer(controller, len(space.sizes), seeds, settings)

        return binned(problem.space, settings.bins, seeds, trainer)


class _Store(NamedTuple):
    members: Array  # In order of arrival.
    rewards: Array
    ranking: Array  # Their indices, best first.


class _Examples(NamedTuple):
    choices: Array
    drawn: Array  # How many of them are in use.
    streams: Array


class QueueTrainer(Proposer):
    """Keeps every distinct architecture, ranked: one may re-enter the top share as trials grow."""

    def __init__(
        self, controller: Controller, length: int, seeds: Sequence[int], settings: QueueSettings
    ) -> None:
        rows = len(seeds)
        self._controller = controller
        self._top = float(settings.top)
        self._counts = np.zeros(rows, np.int64)
        self._store = _Store(
            members=np.zeros((rows, 64, length), np.int16),
            rewards=np.zeros((rows, 64)),
            ranking=np.zeros((rows, 64), np.int32),
        )
        self._examples = _Examples(
            choices=np.zeros((rows, settings.batch, length), np.int64),
            drawn=np.zeros(rows, np.int64),
            streams=seed_streams(seeds, "queue"),
        )
        self._weight = np.ones(rows)

    def ask(self, active: Array) -> Array:
        return self._controller.sample(active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        rows = flags(info["valid"])
        examples = self._examples
        new = rows & ~flags(info["cached"])
        if _insert(new, integers(info["choices"]), floats(reward), self._counts, self._store):
            self._store = _Store(*(np.concatenate([array, array], 1) for array in self._store))
        _draw(rows, self._top, self._counts, self._store, examples)
        self._controller.imitate(rows, examples.choices, examples.drawn, self._weight)


@hot_kernel
def _insert(rows: Array, choices: Array, reward: Array, counts: Array, store: _Store) -> bool:
    """Return whether the store is full."""
    members, rewards, ranking = store
    full = False
    for row in range(len(rows)):
        if rows[row]:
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


@hot_kernel
def _draw(rows: Array, top: float, counts: Array, store: _Store, out: _Examples) -> None:
    """Take the whole queue if it fits in a batch, and otherwise a uniform sample of it."""
    members, _, ranking = store
    examples, drawn, streams = out
    batch = examples.shape[1]
    for row in range(len(rows)):
        if rows[row]:
            size = min(counts[row], max(1, int(top if top >= 1 else top * counts[row] + 1e-9)))
            drawn[row] = min(size, batch)
            for k in range(drawn[row]):
                member = ranking[row, k if size <= batch else below(streams, row, size)]
                for c in range(examples.shape[2]):
                    examples[row, k, c] = members[row, member, c]
