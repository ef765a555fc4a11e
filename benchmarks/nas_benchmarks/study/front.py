"""The front of a search that is under way, kept up without reading its history again."""

import numpy as np

from nas_gym.goals import NO_TIER, Floats, Goal
from nas_gym.outcome import Outcome


class LiveFront:
    """It holds the results that `Record.front` would give, or none if there is one objective.

    Attributes:
        outcomes: Those of its members, in the order in which they came.
    """

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._tier = NO_TIER
        self._losses = np.zeros((0, len(goal.sought)))
        self.outcomes: list[Outcome] = []

    def add(self, asked: list[int], outcome: Outcome) -> None:
        """Hear of a trial's result."""
        goal = self._goal
        if outcome.fault or not goal.objectives:
            return
        metrics = np.array([outcome.measures(goal.names)])
        reached = np.array([outcome.reached(asked, goal.fidelity)])
        tier = goal.tiers(goal.feasible(metrics), reached).item()
        if tier == NO_TIER or tier < self._tier:
            return
        if tier > self._tier:
            self._tier = tier
            self._losses = self._losses[:0]
            self.outcomes = []
        losses = goal.signs * goal.vectors(np.array([outcome.score]), metrics)
        if not np.isfinite(losses).all() or (self._losses <= losses).all(1).any():
            return
        unbeaten = np.flatnonzero((self._losses < losses).any(1))
        self._losses = np.vstack([self._losses[unbeaten], losses])
        self.outcomes = [*(self.outcomes[index] for index in unbeaten.tolist()), outcome]

    def best(self) -> Floats:
        """Return the best value of each objective, in its own unit. The front must have members."""
        best: Floats = self._goal.signs * self._losses.min(0)
        return best
