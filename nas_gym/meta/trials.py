"""What every search of a batch knows, however it comes by its next trial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, inlined, kernel
from nas_gym.kernels.streams import mix
from nas_gym.meta.memory import Memory
from nas_gym.meta.shapes import Shapes
from nas_gym.search import cache
from nas_gym.search.cache import EMPTY, find

# Takes a mask of searches, their drafts, how many each has, the keys to write, and perhaps
# streams: see `SpaceView.resolve`.
Resolve = Callable[[Array, Array, Array, Array, Array | None], None]


class Trials(ABC):
    """Each search's space, the trials that it remembers, and the keys of all that it has tried.

    To start searches, fill in their `shapes` and call `begin`.
    """

    def __init__(self, rows: int, width: int) -> None:
        self.shapes = Shapes.empty(rows, width)
        self.memory = Memory.empty(rows, width)
        self.seen = cache.new_table(rows)
        self.used_up = np.zeros(rows, np.bool_)  # Whether no new architecture could be drawn.
        self._seen_counts = np.zeros(rows, np.int64)

    @abstractmethod
    def seed(self, rows: list[int], seeds: list[int]) -> None:
        """Give those searches those seeds."""

    @abstractmethod
    def add(self, rows: Array, points: Array, gains: Array) -> None:
        """Learn of a trial. A gain is a score for which higher is better, or -inf for a failure."""

    def pay(self, rows: Array, prices: Array) -> None:
        """Learn what the results that are about to be added have cost."""
        return

    def begin(self, rows: Array) -> None:
        self.seen[rows] = EMPTY
        self._seen_counts[rows] = 0
        self.used_up[rows] = False
        self.memory.trials[rows] = 0
        self.memory.improved[rows] = 0

    def exclude(self, rows: Array, keys: Array) -> None:
        """Never try those architectures again."""
        below = self._keys_below(keys)
        self.seen = cache.with_room(self.seen, int((self._seen_counts + below).max()) + 1)
        _exclude(rows, np.ascontiguousarray(keys), below, self.seen, self._seen_counts)

    def _keys_below(self, keys: Array) -> Array:
        """Return how many of the keys just below each are excluded with it."""
        return np.zeros(len(keys), np.int64)

    @staticmethod
    def split_streams(rows: Array, streams: Array, out: Array) -> None:
        """Give each draft of those searches a stream of its own."""
        _split_streams(rows, streams, out)

    @staticmethod
    def refuse_empty_space() -> NoReturn:
        raise ArgumentError("no valid architecture could be drawn from this space")


@inlined
def is_seen(seen: Array, row: int, key: int) -> bool:
    return bool(seen[row, find(seen, row, key), 0] != EMPTY)


@inlined
def random_bits(streams: Array, row: int) -> int:
    """Draw 60 bits. Five draws of 12 bits are much cheaper than five calls of `below`."""
    streams[row] += np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mix(streams[row]) >> np.uint64(4)))


@kernel
def _split_streams(rows: Array, streams: Array, out: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for draft in range(out.shape[1]):
                out[row, draft] = random_bits(streams, row)


@kernel
def _exclude(rows: Array, keys: Array, below: Array, seen: Array, counts: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for step in range(below[row] + 1):
                key = keys[row] - step
                slot = find(seen, row, key)
                counts[row] += seen[row, slot, 0] == EMPTY
                seen[row, slot, 0] = key
