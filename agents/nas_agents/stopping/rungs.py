"""The fidelities at which trials are judged, and the order of the results at each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array

RIVALS = 500  # A trial is ranked among this many of its rung's latest results.
NOT_BEGUN = -1


def rung_indices(levels: Sequence[float], eta: float, rungs: int, least: float = 0) -> list[int]:
    """Return each rung's index among the levels. One too near the full fidelity is left out."""
    numbers = np.array(levels, float)
    top = len(levels) - 1
    trained = np.flatnonzero((numbers > 0) & (numbers >= least))  # Level 0 is an untrained model.
    if len(trained) < 2:
        return [top]
    logs = np.log(numbers[trained])
    step = np.log(eta)
    wanted = max(logs[0], logs[-1] - step * (rungs - 1)) + step * np.arange(rungs - 1)
    wanted = wanted[wanted < logs[-1] - step / 2]
    return sorted({*trained[abs(logs - wanted[:, None]).argmin(1)].tolist(), top})


@dataclass(eq=False)
class Climber:
    """One architecture's way up the rungs, which are counted from 0."""

    architecture: Array
    heard: int = NOT_BEGUN  # The highest rung at which it has a result.
    asked: int = NOT_BEGUN  # The highest that it was asked to reach.
    has_failed: bool = False
    is_stalled: bool = False  # See `Plateaus`.

    @property
    def is_running(self) -> bool:
        return self.asked > self.heard

    def is_at(self, rung: int) -> bool:
        """Say whether its last result is at that rung, and it could go on from there."""
        return self.heard == rung and not self.has_failed

    def has_stopped_at(self, rung: int) -> bool:
        return self.is_at(rung) and not self.is_running


class Rung:
    """The results at one rung."""

    def __init__(self, goal: Goal, rng: np.random.Generator) -> None:
        self._goal = goal
        self._rng = rng
        # These have an entry for each result.
        self._climbers: list[Climber] = []
        self._results = np.zeros((0, len(goal.columns)))
        self._lots = np.zeros(0)  # They decide between equal results.
        self._ranking: list[Climber] | None = None

    def __len__(self) -> int:
        return len(self._climbers)

    def add(self, climber: Climber, result: Array) -> None:
        self._climbers = [*self._climbers[1 - RIVALS :], climber]
        self._results = np.vstack([self._results[1 - RIVALS :], result])
        self._lots = np.append(self._lots[1 - RIVALS :], self._rng.random())
        self.rank_again()

    def rank_again(self) -> None:
        self._ranking = None

    def ranking(self) -> list[Climber]:
        """Return its trials, the best first. Stalled ones come after all others with a score."""
        if self._ranking is None:
            is_stalled = np.array([climber.is_stalled for climber in self._climbers], np.bool_)
            has_no_score = np.isinf(self._results[:, 0])
            standings = self._goal.standings(self._results)
            order = np.lexsort((self._lots, standings, is_stalled, has_no_score))
            self._ranking = [self._climbers[index] for index in order.tolist()]
        return self._ranking

    def best(self, share: float, least: int) -> list[Climber]:
        """Return the best `share` of its trials, rounded down, but no fewer than `least`."""
        return self.ranking()[: max(least, int(share * len(self) + 1e-9))]
