"""The editor on tasks with learning curves, whose last choice is the fidelity.

An architecture is one trial, however often it is carried on. Its curve has the results so far, in
*stages* that are evenly spaced in the logarithm of the level. The last stage is the full training.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, hot_kernel, inner, kernel
from nas_gym.kernels.simd import clear
from nas_gym.meta import history
from nas_gym.meta.editor import SeenEditor, enter
from nas_gym.meta.edits import Drafts
from nas_gym.meta.memory import CAPACITY, NO_SLOT, Memory, remembered
from nas_gym.meta.shapes import Shapes
from nas_gym.meta.trials import Resolve
from nas_gym.space import INVALID

WIDTH = history.MAX_CHOICES + 1
STAGES = 8
CURVE_FEATURES = ("reached", "score", "rank")
TRAINING_FEATURES = ("fidelity", "cost", "rank at its stage", "rivals at its stage")
_ROUNDS = 50  # Of uniform draws that find nothing new, before those are trained in full.


class Curves(NamedTuple):
    """What is added to the observations. Every array has a row per search."""

    curves: Array
    trainings: Array

    @classmethod
    def empty(cls, rows: int) -> "Curves":
        return cls(
            # With an axis for the stages, Stable-Baselines3 would take this for an image.
            curves=np.zeros((rows, CAPACITY, STAGES * len(CURVE_FEATURES)), np.float32),
            trainings=np.zeros((rows, CAPACITY, len(TRAINING_FEATURES)), np.float32),
        )


class _Results(NamedTuple):
    """For each search and slot."""

    gains: Array  # At each stage, the latest. -inf stands for none.
    costs: Array


class CurveEditor(SeenEditor):
    """Call `pay` with each result's price, and then `add`. `cost` is each search's budget.

    A uniform trial has the shortest training. Once no new architecture is left, it is in full.
    """

    def __init__(self, rows: int, cost: float) -> None:
        super().__init__(rows, WIDTH)
        self._cost = cost
        self._curves = Curves.empty(rows)
        self.observation = dict(sorted((self.observation | self._curves._asdict()).items()))
        self._results = _Results(np.zeros((rows, CAPACITY, STAGES)), np.zeros((rows, CAPACITY)))
        self._prices = np.zeros(rows)
        self._spent = np.zeros(rows)
        self._vain_draws = np.zeros(rows, np.int64)  # Rounds in a row.

    def begin(self, rows: Array) -> None:
        super().begin(rows)
        self._spent[rows] = 0
        self._vain_draws[rows] = 0
        for array in self._curves:
            array[rows] = 0

    def _accept(self, rows: Array, resolve: Resolve, streams: Array | None) -> None:
        if streams is None:
            super()._accept(rows, resolve, None)
            return
        is_short = rows & (self._vain_draws < _ROUNDS)

        def draw(rows: Array, asked: Array, counts: Array, keys: Array, own: Array | None) -> None:
            resolve(rows, asked, counts, keys, own)
            _shorten(is_short, self.shapes, asked, counts, keys)

        super()._accept(rows, draw, streams)
        self._vain_draws[is_short] = np.where(self._tried, 0, self._vain_draws + 1)[is_short]

    def _keys_below(self, keys: Array) -> Array:
        """A training also stands for all shorter ones of its architecture."""
        levels = self.shapes.sizes[np.arange(len(keys)), self.shapes.lengths - 1]
        below: Array = keys % levels
        return below

    def pay(self, rows: Array, prices: Array) -> None:
        self._prices[:] = prices
        self._spent[rows] += prices[rows]

    def add(self, rows: Array, points: Array, gains: Array) -> None:
        state = (self.slots, self.shapes, self.memory)
        _add(rows, points, gains, self._prices, *state, self.drafts, self._results)
        history.show_trials(rows, *state, self._history, True)
        by_stage = self._curves.curves.reshape(len(rows), CAPACITY, STAGES, -1)
        _show(rows, self._cost, *state, self._results, self._curves._replace(curves=by_stage))

    def show(self, rows: Array, queries: float) -> None:
        super().show(rows, queries)
        self._history.search[:, 0] = np.maximum(1 - self._spent / self._cost, 0)


@hot_kernel
def _shorten(rows: Array, shapes: Shapes, asked: Array, counts: Array, keys: Array) -> None:
    """Give the drafts of those searches the shortest training."""
    for row in range(len(rows)):
        last = shapes.lengths[row] - 1
        for k in range(counts[row] if rows[row] else 0):
            if keys[row, k] != INVALID:
                keys[row, k] -= asked[row, k, last] - shapes.shortest[row]
                asked[row, k, last] = shapes.shortest[row]


@inner
def _stage(level: int, row: int, shapes: Shapes) -> int:
    shortest = shapes.shortest[row]
    levels = shapes.sizes[row, shapes.lengths[row] - 1] - shortest
    if level - shortest == levels - 1:
        return STAGES - 1
    share = math.log(max(level - shortest, 0) + 1) / math.log(max(levels, 2))
    return min(int((STAGES - 1) * share + 0.5), STAGES - 2)


@inner
def _slot_of(point: Array, last: int, row: int, memory: Memory) -> int:
    """Return the slot of the trial with that architecture, or NO_SLOT."""
    for slot in range(remembered(row, memory)):
        c = 0
        while c < last and memory.points[row, slot, c] == point[c]:
            c += 1
        if c == last:
            return slot
    return NO_SLOT


@kernel
def _add(
    rows: Array,
    points: Array,
    gains: Array,
    prices: Array,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    results: _Results,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        last = shapes.lengths[row] - 1
        level = points[row, last]
        earlier = slot = _slot_of(points[row], last, row, memory)
        if earlier == NO_SLOT or level > memory.points[row, earlier, last]:
            slot = enter(points[row], gains[row], earlier, row, slots, memory, drafts)
        if earlier == NO_SLOT:
            results.costs[row, slot] = 0
            for stage in range(STAGES):
                results.gains[row, slot, stage] = -np.inf
        results.costs[row, slot] += prices[row]
        stage = _stage(level, row, shapes)
        is_latest = level == memory.points[row, slot, last]
        if gains[row] > -np.inf and (is_latest or results.gains[row, slot, stage] == -np.inf):
            results.gains[row, slot, stage] = gains[row]


@hot_kernel
def _show(
    rows: Array,
    budget: float,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    results: _Results,
    shown: Curves,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        count = remembered(row, memory)
        gains = results.gains[row]
        lowest = np.inf
        highest = -np.inf
        for slot in range(count):
            for gain in gains[slot]:
                if gain > -np.inf:
                    lowest = min(lowest, gain)
                    highest = max(highest, gain)
        last = shapes.lengths[row] - 1
        for k in range(count):
            slot = slots[row, k]
            level = memory.points[row, slot, last]
            training = shown.trainings[row, k]
            training[0] = (level + 1) / shapes.sizes[row, last]
            training[1] = min(results.costs[row, slot] / budget, 1)
            training[2] = 1
            training[3] = 0
            clear(shown.curves[row, k].reshape(-1))
            for stage in range(STAGES):
                gain = gains[slot, stage]
                if gain == -np.inf:
                    continue
                rivals = 0
                ahead = 0.0
                for other in range(count):
                    rivals += gains[other, stage] > -np.inf
                    ahead += (gains[other, stage] > gain) + 0.5 * (gains[other, stage] == gain)
                point = shown.curves[row, k, stage]
                point[0] = 1
                point[1] = (gain - lowest) / (highest - lowest) if highest > lowest else 1
                point[2] = ahead / rivals
                if memory.gains[row, slot] > -np.inf:
                    training[2] = point[2]
                    training[3] = (rivals - 1) / (rivals + 3)
