"""Best-improvement local search, with restarts.

Try every neighbour of the centre, in random order. The best becomes the centre if it is better,
and otherwise a uniform sample does. A neighbour differs in one choice: by any other value, or
by a step up or down a long ordered choice. Steps halve before the search gives a centre up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_agents.base import Problem
from nas_agents.breeding import stepped_choices
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, flags, hot_kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space

FIRST_STEP = 1 / 4  # As a share of the choice's values.
LAST_STEP = 1 / 64
CENTRE, BEST = range(2)


class LocalSearch(ProposingAgent[object]):
    """Try every one-choice change, and move to the best. If none is better, start afresh."""

    name = "local"
    keeps_arrays = False

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        return _Climber(problem.space, seeds)


class _Moves(NamedTuple):
    choice: Array
    turn: Array  # What to add to the value's index; for a step, 1 for up and -1 for down.
    stepped: Array
    offsets: Array
    ranks: Array
    by_rank: Array


class _Sweeps(NamedTuple):
    streams: Array
    order: Array  # Of the moves.
    tried: Array
    step: Array
    kept: Array  # The centre, and the best so far.
    rewards: Array  # Theirs.
    choices: Array
    fresh: Array


class _Climber(Proposer):
    """A result that comes after its sweep has ended counts towards the next."""

    def __init__(self, space: Space, seeds: Sequence[int]) -> None:
        rows = len(seeds)
        length = len(space.sizes)
        stepped = stepped_choices(space)
        moves = [
            (c, turn)
            for c, size in enumerate(space.sizes)
            for turn in ((-1, 1) if stepped[c] else range(1, size))
        ]
        choice, turn = np.array(moves, np.int64).reshape(-1, 2).T.copy()
        self._space = space
        self._moves = _Moves(choice, turn, stepped, space.offsets, space.ranks, space.by_rank)
        self._last_step = LAST_STEP if stepped.any() else FIRST_STEP
        self._sweeps = _Sweeps(
            streams=seed_streams(seeds, "local"),
            order=np.tile(np.arange(len(moves), dtype=np.int32), (rows, 1)),
            tried=np.full(rows, len(moves)),
            step=np.full(rows, self._last_step),
            kept=np.zeros((rows, 2, length), np.int64),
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
        better = info["valid"] & (reward > self._sweeps.rewards[:, BEST])
        if np.count_nonzero(better):
            self._sweeps.kept[better, BEST] = info["choices"][better]
            self._sweeps.rewards[better, BEST] = reward[better]


@hot_kernel
def _next_neighbour(active: Array, moves: _Moves, last_step: float, sweeps: _Sweeps) -> None:
    streams, order, tried, step, kept, rewards, choices, fresh = sweeps
    count = len(moves.choice)
    for row in range(len(active)):
        swept = tried[row] == count
        stuck = swept and rewards[row, BEST] <= rewards[row, CENTRE]
        exhausted = step[row] <= last_step or rewards[row, BEST] == -np.inf
        fresh[row] = active[row] and ((stuck and exhausted) or not count)
        if fresh[row]:
            rewards[row, CENTRE] = rewards[row, BEST] = -np.inf
            step[row] = FIRST_STEP
        elif active[row]:
            if stuck:
                step[row] /= 2
            if swept:
                tried[row] = 0
                rewards[row, CENTRE] = rewards[row, BEST]
                for c in range(choices.shape[1]):
                    kept[row, CENTRE, c] = kept[row, BEST, c]
            for c in range(choices.shape[1]):
                choices[row, c] = kept[row, CENTRE, c]
            # One step of a shuffle, since a budget may end in the middle of a sweep.
            here = tried[row]
            there = here + below(streams, row, count - here)
            order[row, here], order[row, there] = order[row, there], order[row, here]
            tried[row] += 1
            c = moves.choice[order[row, here]]
            turn = moves.turn[order[row, here]]
            start = moves.offsets[c]
            size = moves.offsets[c + 1] - start
            if moves.stepped[c]:
                rank = moves.ranks[start + choices[row, c]] + turn * max(1, int(step[row] * size))
                choices[row, c] = moves.by_rank[start + min(max(rank, 0), size - 1)]
            else:
                choices[row, c] = (choices[row, c] + turn) % size
