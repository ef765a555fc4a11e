"""Best-improvement local search, with restarts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space


class LocalSearch(ProposingAgent):
    """Try every one-choice change, and move to the best. If none is better, start afresh."""

    name = "local"

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        return _Climber(space, seeds)


class _Climber(Proposer):
    """A result that comes after its sweep has ended counts towards the next."""

    def __init__(self, space: Space, seeds: Sequence[int]) -> None:
        rows, length = len(seeds), len(space.sizes)
        # An edit is a choice, and how many places to turn its value on.
        edits = [(c, turn) for c, size in enumerate(space.sizes) for turn in range(1, size)]
        self._space, self._edits = space, np.array(edits, np.int64).reshape(-1, 2)
        self._streams = seed_streams(seeds, "local")
        self._order = np.tile(np.arange(len(edits), dtype=np.int32), (rows, 1))
        self._tried = np.full(rows, len(edits))
        self._places = np.zeros((rows, 2, length), np.int64)  # The centre, and the best so far.
        self._rewards = np.full((rows, 2), -np.inf)
        self._choices = np.zeros((rows, length), np.int64)
        self._fresh = np.zeros(rows, np.bool_)

    def ask(self, active: Array) -> Array:
        fixed = (self._edits, self._space.sizes, self._streams)
        state = (self._order, self._tried, self._places, self._rewards)
        _next_neighbour(active, *fixed, *state, self._choices, self._fresh)
        self._space.sample(self._streams, self._fresh, self._choices)
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        better = info["valid"] & (reward > self._rewards[:, 1])
        if np.count_nonzero(better):
            self._places[better, 1] = info["choices"][better]
            self._rewards[better, 1] = reward[better]


@kernel
def _next_neighbour(
    active: Array,
    edits: Array,
    sizes: Array,
    streams: Array,
    order: Array,
    tried: Array,
    places: Array,
    rewards: Array,
    choices: Array,
    fresh: Array,
) -> None:
    for row in range(len(active)):
        swept = tried[row] == len(edits)
        fresh[row] = (
            active[row] and swept and (rewards[row, 1] <= rewards[row, 0] or not len(edits))
        )
        if fresh[row]:
            rewards[row, 0] = rewards[row, 1] = -np.inf
        elif active[row]:
            if swept:
                tried[row], rewards[row, 0] = 0, rewards[row, 1]
                for c in range(len(sizes)):
                    places[row, 0, c] = places[row, 1, c]
            # One step of a shuffle, since a budget may end in the middle of a sweep.
            here, there = tried[row], tried[row] + below(streams, row, len(edits) - tried[row])
            order[row, here], order[row, there] = order[row, there], order[row, here]
            tried[row] += 1
            for c in range(len(sizes)):
                choices[row, c] = places[row, 0, c]
            c, turn = edits[order[row, here], 0], edits[order[row, here], 1]
            choices[row, c] = (choices[row, c] + turn) % sizes[c]
