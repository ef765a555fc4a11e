"""Scores at which trials stay, without learning.

A network that collapses to guessing has the loss of a guess from its first epoch on. If the
networks that do learn start slowly, it beats them all on the lowest rung. A model then proposes
more like it, and no slow starter is ever carried on.
"""

import itertools
import math

from nas_agents.stopping.rungs import Climber

TOLERANCE = 1e-4  # Scores that differ by less than this share are equal.
CROWD = 3  # A plateau has at least so many trials.


class Plateaus:
    """A plateau is a score that several trials had on the lowest rung, and that one of them still
    had on the next. That one is its witness, and is judged as usual, since the score may be the
    best that there is. The others are *stalled* until their scores move."""

    def __init__(self) -> None:
        self._unmoved: dict[Climber, float] = {}  # With its score on the lowest rung.
        self._witnesses: dict[Climber, float] = {}

    def note(self, climber: Climber, rung: int, score: float) -> list[Climber]:
        """Take in a result, and return the trials that it shows to be stalled."""
        if rung == 0 and math.isfinite(score):
            self._unmoved[climber] = score
        if not _are_equal(score, self._unmoved.get(climber, math.nan)):
            self._unmoved.pop(climber, None)
            climber.is_stalled = False
            return []
        if not any(_are_equal(score, other) for other in self._witnesses.values()):
            if rung == 0:
                return []
            self._witnesses[climber] = score
        crowd = (other for other in self._unmoved.values() if _are_equal(score, other))
        if len(list(itertools.islice(crowd, CROWD))) < CROWD:
            return []
        stalled = [
            each
            for each, other in self._unmoved.items()
            if not each.is_stalled and _are_equal(score, other) and each not in self._witnesses
        ]
        for each in stalled:
            each.is_stalled = True
        return stalled


def _are_equal(score: float, other: float) -> bool:
    return math.isclose(score, other, rel_tol=TOLERANCE)
