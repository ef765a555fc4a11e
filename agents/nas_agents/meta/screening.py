"""Drafts under limits on slow known metrics. Estimates judge them, and only a trial is measured."""

import numpy as np

from nas_agents.gp.screen import screens_of
from nas_agents.proposing.proposer import one_thread
from nas_gym.kernels.jit import Array
from nas_gym.known_limits import SlowLimits
from nas_gym.meta.shapes import SpaceView
from nas_gym.space import INVALID, uniform_draws

LEAST_CHANCE = 0.1  # Of meeting the limits, for a draft to count as valid...
CAUTION = 0.04  # ...and this much more for each proposal in a row that did not meet them.
MOST_CHANCE = 0.95
DRAWS = 16  # For each uniform draft.
ESTIMATED_ROUNDS = 4  # Of uniform drafts for a proposal. If more are asked for, they are measured.
MOST_MEASURED = 8  # Uniform drafts in such a round.


class Screening:
    """Stands in for `view.resolve_masked`. Each proposal must then go through `over_limits`."""

    def __init__(self, view: SpaceView, space: SlowLimits, rows: int) -> None:
        self._exact = view
        self._unlimited = SpaceView(space.base, view.ordered)
        self._screens = screens_of(space, rows)
        self._misses = np.zeros(rows, np.int64)
        self._rounds = np.zeros(rows, np.int64)

    def resolve(
        self, rows: Array, drafts: Array, counts: Array, keys: Array, streams: Array | None
    ) -> None:
        for row in np.flatnonzero(rows & (counts > 0)).tolist():
            own_drafts = drafts[row, : counts[row], : self._exact.length]
            if streams is None:
                points, found = self._judged(row, self._exact.choices_of(own_drafts))
            else:
                points, found = self._uniform(row, streams[row, : counts[row]])
            own_drafts[: len(points)] = points
            keys[row] = INVALID
            keys[row, : len(found)] = found

    def _judged(self, row: int, choices: Array) -> tuple[Array, Array]:
        """Return their points, and the keys of those that may well be within the limits."""
        points, keys = self._unlimited.points_of(choices)
        valid = np.flatnonzero(keys != INVALID)
        if len(valid):
            with one_thread():
                chances = self._screens[row].estimate(choices[valid]).within
            needed = min(LEAST_CHANCE + CAUTION * self._misses[row], MOST_CHANCE)
            keys[valid[chances < needed]] = INVALID
        return points, keys

    def _uniform(self, row: int, streams: Array) -> tuple[Array, Array]:
        """Return the points and keys of at most one sample for each stream."""
        self._rounds[row] += 1
        rng = np.random.default_rng(streams)
        if (late := self._rounds[row] - ESTIMATED_ROUNDS) > 0:
            count = min(late, MOST_MEASURED, len(streams))
            return self._exact.points_of(uniform_draws(self._exact.space, rng, count))
        draws = uniform_draws(self._unlimited.space, rng, DRAWS * len(streams))
        points, keys = self._judged(row, draws)
        likely = np.flatnonzero(keys != INVALID)[: len(streams)]
        return points[likely], keys[likely]

    def over_limits(self, rows: Array, choices: Array) -> Array:
        """Measure those searches' proposals, and return a mask of those that are over a limit."""
        over = np.zeros(len(rows), np.bool_)
        with one_thread():
            for row in np.flatnonzero(rows):
                over[row] = not self._screens[row].measure(choices[[row]]).within.item()
        self._misses[rows] = np.where(over, self._misses + 1, 0)[rows]
        self._rounds[rows] = 0
        return over
