"""Searches that are offered candidates, in LearnToSearch-v1 and in the agents that trained there.

Nothing here can reach a task's scores: it is told the results of the trials, and no more.
"""

from typing import Any

import numpy as np

from nas_gym.kernels.jit import Array, kernel, simd_kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.meta import candidates, features, model
from nas_gym.meta.candidates import Candidates, Drafts
from nas_gym.meta.features import FEATURES, RELATIONS, TRIAL_FEATURES, Workspace
from nas_gym.meta.memory import CAPACITY, NO_SLOT, Memory, remember
from nas_gym.meta.model import Models
from nas_gym.meta.shapes import Shapes
from nas_gym.meta.trials import Resolve, Trials

_ROUNDS = 6  # Of drafts, before too few candidates are repeated.
_LAST_ROUNDS = 40  # Before a search that has no new candidate is offered old ones.


class Offers(Trials):
    """A batch of searches, each in a space of its own of at most `width` choices.

    Call `offer`, `take` and `add` in turn. Candidates are kept with the most promising first, so
    with `shuffled` the observation has them in a random order, which tells a policy nothing.
    """

    def __init__(
        self, rows: int, width: int, count: int, with_trials: bool = False, shuffled: bool = True
    ) -> None:
        super().__init__(rows, width)
        self._kept = count // 2
        drafts = (count - self._kept) * 7 // 6 + 1
        self.candidates = Candidates.empty(rows, count, width)
        self._spare = Candidates.empty(1, count, width)
        self._drafts = Drafts(
            streams=np.zeros(rows, np.uint64),
            points=np.zeros((rows, drafts, width), np.int16),
            counts=np.full(rows, drafts),
            keys=np.zeros((rows, drafts), np.int64),
            draft_streams=np.zeros((rows, drafts), np.uint64),
            marks=np.zeros(4096, np.bool_),
        )
        self._models = Models.empty(rows, width)
        self._work = Workspace.empty(width, count)
        self.order = np.tile(np.arange(count), (rows, 1))  # The candidate that each action picks.
        self._shuffled = shuffled
        self._shuffles = np.zeros(rows, np.uint64)
        self.features = np.zeros((rows, count, len(FEATURES)), np.float32)
        rich = rows if with_trials else 0
        self._trials = np.zeros((rich, CAPACITY, len(TRIAL_FEATURES)), np.float32)
        self._relations = np.zeros((rich, count, CAPACITY, len(RELATIONS)), np.float32)

    @property
    def observation(self) -> Any:
        """Of every search. It changes in place."""
        if not len(self._trials):
            return self.features
        return {"candidates": self.features, "trials": self._trials, "relations": self._relations}

    def seed(self, rows: list[int], seeds: list[int]) -> None:
        self._drafts.streams[rows] = seed_streams(seeds, "candidates")
        self._shuffles[rows] = seed_streams(seeds, "order")

    def begin(self, rows: Array) -> None:
        super().begin(rows)
        self.candidates.counts[rows] = 0
        _begin(rows, self.shapes, self._models)

    def offer(self, rows: Array, resolve: Resolve, queries: float) -> None:
        """Draw new candidates, and fill in the observation. `queries` is the budget."""
        offered = self.candidates
        drafts = self._drafts
        wanted = offered.keys.shape[1]
        candidates.carry_over(rows, self._kept, self.seen, offered, self._spare)
        candidates.draw(rows, self.shapes, self.memory, offered, drafts)
        short = rows
        streams = None
        for attempt in range(2 * _LAST_ROUNDS):
            resolve(short, drafts.points, drafts.counts, drafts.keys, streams)
            only_new = attempt < _LAST_ROUNDS
            candidates.accept(short, drafts, self.seen, only_new, offered)
            self.used_up[short] = not only_new
            short = short & (offered.counts < (wanted if attempt + 1 < _ROUNDS else 1))
            if not short.any():
                break
            if attempt == 0:
                candidates.draw(short, self.shapes, self.memory, offered, drafts)
            else:
                self.split_streams(short, drafts.streams, drafts.draft_streams)
                streams = drafts.draft_streams
        else:
            self.refuse_empty_space()
        if self._shuffled:
            _shuffle(rows, self._shuffles, self.order)
        state = (self.shapes, self.memory, self._models, offered, self.order, self._work)
        features.observe(rows, float(queries), *state, self.features, self._trials, self._relations)

    def take(self, rows: Array, actions: Array) -> Array:
        """Return the candidate that each search picks. It is not offered again."""
        every = np.arange(len(rows))
        picked = self.order[every, actions]
        self.exclude(rows, self.candidates.keys[every, picked])
        points: Array = self.candidates.points[every, picked]
        return points

    def add(self, rows: Array, points: Array, gains: Array) -> None:
        _add(rows, points, gains, self.shapes, self.memory, self._models)


@simd_kernel
def _begin(rows: Array, shapes: Shapes, models: Models) -> None:
    for row in range(len(rows)):
        if rows[row]:
            model.begin(row, shapes, models)


@kernel
def _shuffle(rows: Array, streams: Array, order: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for k in range(order.shape[1]):
                other = below(streams, row, k + 1)
                order[row, k] = order[row, other]
                order[row, other] = k


@kernel
def _add(
    rows: Array,
    points: Array,
    gains: Array,
    shapes: Shapes,
    memory: Memory,
    models: Models,
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            slot = remember(points[row], gains[row], NO_SLOT, row, memory)
            model.learn(slot, row, shapes, memory, models)
