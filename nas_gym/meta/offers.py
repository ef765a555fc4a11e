"""Searches that are offered candidates, in LearnToSearch-v1 and in the agents that trained there.

Nothing here can reach a task's scores: it is told the results of the trials, and no more.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, kernel, simd_kernel
from nas_gym.kernels.streams import seed_streams
from nas_gym.meta import candidates, features, model
from nas_gym.meta.candidates import Candidates, Drafts
from nas_gym.meta.features import FEATURES, RELATIONS, TRIAL_FEATURES, Workspace
from nas_gym.meta.memory import CAPACITY, Memory, remember
from nas_gym.meta.model import Models
from nas_gym.meta.shapes import Shapes
from nas_gym.search import cache
from nas_gym.search.cache import EMPTY, find

# Takes flags for some searches, their drafts, the keys to write, and perhaps streams: see
# `SpaceView.resolve`.
Resolve = Callable[[Array, Array, Array, Array | None], None]
_ROUNDS = 6  # Of drafts, before too few candidates are repeated.
_LAST_ROUNDS = 40  # Before a search that has no new candidate is offered old ones.


class Offers:
    """A batch of searches, each in a space of its own of at most `width` choices.

    To start searches, fill in their `shapes` and call `begin`. Then call `offer`, `take` and `add`
    in turn. Rows are given as flags.
    """

    def __init__(self, rows: int, width: int, count: int, with_trials: bool = False) -> None:
        self._kept = count // 2
        drafts = (count - self._kept) * 7 // 6 + 1
        self.shapes = Shapes.empty(rows, width)
        self.memory = Memory.empty(rows, width)
        self.candidates = Candidates.empty(rows, count, width)
        self._spare = Candidates.empty(1, count, width)
        self._drafts = Drafts(
            streams=np.zeros(rows, np.uint64),
            points=np.zeros((rows, drafts, width), np.int16),
            keys=np.zeros((rows, drafts), np.int64),
            draft_streams=np.zeros((rows, drafts), np.uint64),
            marks=np.zeros(4096, np.bool_),
        )
        self._models = Models.empty(rows, width)
        self._work = Workspace.empty(width, count)
        self._seen = cache.new_table(rows)
        self._seen_counts = np.zeros(rows, np.int64)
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

    def begin(self, rows: Array) -> None:
        self._seen[rows] = EMPTY
        self._seen_counts[rows] = 0
        self.candidates.counts[rows] = 0
        _begin(rows, self.shapes, self.memory, self._models)

    def offer(self, rows: Array, resolve: Resolve, queries: float) -> None:
        """Draw new candidates, and fill in the observation. `queries` is the budget."""
        offered = self.candidates
        drafts = self._drafts
        wanted = offered.keys.shape[1]
        candidates.carry_over(rows, self._kept, self._seen, offered, self._spare)
        candidates.draw(rows, self.shapes, self.memory, offered, drafts)
        short = rows
        streams = None
        for attempt in range(2 * _LAST_ROUNDS):
            resolve(short, drafts.points, drafts.keys, streams)
            candidates.accept(short, drafts, self._seen, attempt < _LAST_ROUNDS, offered)
            short = short & (offered.counts < (wanted if attempt + 1 < _ROUNDS else 1))
            if not short.any():
                break
            if attempt == 0:
                candidates.draw(short, self.shapes, self.memory, offered, drafts)
            else:
                candidates.split_streams(short, drafts)
                streams = drafts.draft_streams
        else:
            raise ArgumentError("no valid architecture could be drawn from this space")
        state = (self.shapes, self.memory, self._models, offered, self._work)
        features.observe(rows, float(queries), *state, self.features, self._trials, self._relations)

    def take(self, rows: Array, actions: Array) -> Array:
        """Return the candidate that each search picks. It is not offered again."""
        every = np.arange(len(rows))
        self.exclude(rows, self.candidates.keys[every, actions])
        points: Array = self.candidates.points[every, actions]
        return points

    def exclude(self, rows: Array, keys: Array) -> None:
        """Never offer those architectures."""
        self._seen = cache.with_room(self._seen, int(self._seen_counts.max()) + 1)
        _exclude(rows, keys, self._seen, self._seen_counts)

    def add(self, rows: Array, points: Array, gains: Array) -> None:
        """Learn of a trial. A gain is a score for which higher is better, or -inf for a failure."""
        _add(rows, points, gains, self.shapes, self.memory, self._models)


@simd_kernel
def _begin(rows: Array, shapes: Shapes, memory: Memory, models: Models) -> None:
    for row in range(len(rows)):
        if rows[row]:
            memory.trials[row] = memory.improved[row] = 0
            model.begin(row, shapes, models)


@kernel
def _exclude(rows: Array, keys: Array, seen: Array, counts: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            slot = find(seen, row, keys[row])
            counts[row] += seen[row, slot, 0] == EMPTY
            seen[row, slot, 0] = keys[row]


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
            slot = remember(points[row], gains[row], row, memory)
            model.learn(slot, row, shapes, memory, models)
