"""Best-improvement local search, with restarts.

Try every neighbour of the centre, in random order. The best becomes the centre if it is better,
and otherwise a uniform sample does. A neighbour differs in one choice: by any other value of a
list, or by a step up or down a range. Steps halve before the search gives a centre up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, flags, hot_kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space

FIRST_STEP, LAST_STEP = 1 / 4, 1 / 64  # As shares of a range.


class LocalSearch(ProposingAgent[object]):
    """Try every one-choice change, and move to the best. If none is better, start afresh."""

    name = "local"
    keeps_arrays = False

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        return _Climber(problem.space, seeds)


class _Moves(NamedTuple):
    choice: Array
    turn: Array  # How many places to turn a list's value on; for a range, 1 for up and -1 for down.
    sizes: Array
    ordered: Array


class _Sweeps(NamedTuple):
    streams: Array
    order: Array  # Of the moves.
    tried: Array
    step: Array
    places: Array  # The centre, and the best so far.
    rewards: Array  # Theirs.
    choices: Array
    fresh: Array


class _Climber(Proposer):
    """A result that comes after its sweep has ended counts towards the next."""

    def __init__(self, space: Space, seeds: Sequence[int]) -> None:
        rows, length = len(seeds), len(space.sizes)
        ordered = space.is_range & space.ordered
        moves = [
            (c, turn)
            for c, size in enumerate(space.sizes)
            for turn in ((-1, 1) if ordered[c] else range(1, size))
        ]
        choice, turn = np.array(moves, np.int64).reshape(-1, 2).T.copy()
        self._space, self._moves = space, _Moves(choice, turn, space.sizes, ordered)
        self._last_step = LAST_STEP if ordered.any() else FIRST_STEP
        self._sweeps = _Sweeps(
            streams=seed_streams(seeds, "local"),
            order=np.tile(np.arange(len(moves), dtype=np.int32), (rows, 1)),
            tried=np.full(rows, len(moves)),
            step=np.full(rows, self._last_step),
            places=np.zeros((rows, 2, length), np.int64),
            rewards=np.full((rows, 2), -np.inf),
            choices=np.zeros((rows, length), np.int64),
            fresh=np.zeros(rows, np.bool_),
        )

    def ask(self, active: Array) -> Array:
        sweeps = self._sweeps
        _next_neighbour(flags(active), self._moves, self._last_step, sweeps)
        self._space.sample(sweeps.streams, sweeps.fresh, sweeps.choices)
        return sweeps.choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        better = info["valid"] & (reward > self._sweeps.rewards[:, 1])
        if np.count_nonzero(better):
            self._sweeps.places[better, 1] = info["choices"][better]
            self._sweeps.rewards[better, 1] = reward[better]


@hot_kernel
def _next_neighbour(active: Array, moves: _Moves, last_step: float, sweeps: _Sweeps) -> None:
    streams, order, tried, step, places, rewards, choices, fresh = sweeps
    count, sizes = len(moves.choice), moves.sizes
    for row in range(len(active)):
        swept = tried[row] == count
        stuck = swept and rewards[row, 1] <= rewards[row, 0]
        exhausted = step[row] <= last_step or rewards[row, 1] == -np.inf
        fresh[row] = active[row] and ((stuck and exhausted) or not count)
        if fresh[row]:
            rewards[row, 0] = rewards[row, 1] = -np.inf
            step[row] = FIRST_STEP
        elif active[row]:
            if swept:
                step[row] /= 2 if stuck else 1
                tried[row], rewards[row, 0] = 0, rewards[row, 1]
                for c in range(len(sizes)):
                    places[row, 0, c] = places[row, 1, c]
            # One step of a shuffle, since a budget may end in the middle of a sweep.
            here, there = tried[row], tried[row] + below(streams, row, count - tried[row])
            order[row, here], order[row, there] = order[row, there], order[row, here]
            tried[row] += 1
            for c in range(len(sizes)):
                choices[row, c] = places[row, 0, c]
            c, turn = moves.choice[order[row, here]], moves.turn[order[row, here]]
            if moves.ordered[c]:
                moved = choices[row, c] + turn * max(1, int(step[row] * sizes[c]))
                choices[row, c] = min(max(moved, 0), sizes[c] - 1)
            else:
                choices[row, c] = (choices[row, c] + turn) % sizes[c]
