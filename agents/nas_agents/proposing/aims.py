"""What a search is after, as columns of numbers in which less is better."""

from typing import Any

import numpy as np

from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array


class Aims:
    """A result is a row: its objectives, then the metric of each limit. Missing ones are infinite.

    With no goal, the only column is the reward, negated.
    """

    def __init__(self, goal: Goal, minimise: bool) -> None:
        self._goal = goal
        self.names = [*(goal.objectives or ["score"]), *(limit.metric for limit in goal.limits)]
        self.objectives = len(self.names) - len(goal.limits)
        sides = [1.0 if "<" in limit.relation else -1.0 for limit in goal.limits]
        self._signs = np.append(goal.signs(minimise), sides)
        self._limited = [goal.names.index(limit.metric) for limit in goal.limits]
        # The most that each limited column may be.
        self.bounds = np.array(
            [
                side * bound if "=" in relation else np.nextafter(side * bound, -np.inf)
                for side, (_, relation, bound) in zip(sides, goal.limits, strict=True)
            ]
        )

    def results(self, reward: Array, info: dict[str, Any]) -> Array:
        """The row of each search in a batch."""
        rows = -reward[:, None]
        if self._goal:
            vectors = self._goal.vectors(info["score"], info["metrics"])
            rows = self._signs * np.column_stack([vectors, info["metrics"][:, self._limited]])
        return np.where(info["valid"][:, None] & np.isfinite(rows), rows, np.inf)

    def excess(self, results: Array) -> Array:
        """0 within the limits, or else how far over, in shares of the bounds."""
        over = np.maximum(results[:, self.objectives :] - self.bounds, 0)
        shares = over / np.where(abs(self.bounds) > 1e-300, abs(self.bounds), 1)
        return np.where(np.isfinite(results).all(1), shares.sum(1), np.inf)

    def beats(self, results: Array) -> Array:
        """Whether each result beats each other: by less excess, or else by dominating it."""
        excess, columns = self.excess(results), results.T[: self.objectives]
        no_worse = np.all([column[:, None] <= column for column in columns], 0)
        level = excess[:, None] == excess
        wins: Array = (excess[:, None] < excess) | (level & no_worse & ~no_worse.T)
        return wins

    def places(self, results: Array) -> Array:
        """A number for each result that is lower if it is better."""
        places: Array = self.beats(results).sum(0) if self._goal else results[:, 0]
        return places
