"""The trials of a trained task in one environment: their seeds, and giving up on failures."""

from collections.abc import Callable

import numpy as np

from nas_gym.errors import TrialError
from nas_gym.outcome import Outcome, Trial

# Failures in a row that end a search: before any success, and after one.
FIRST_FAILURES, LATER_FAILURES = 10, 50
Runner = Callable[[list[Trial]], list[Outcome]]


def trial_seed(search_seed: int, key: int) -> int:
    """The same for an architecture whenever, and on whichever worker, the search tries it."""
    return int(np.random.SeedSequence([search_seed, key]).generate_state(1)[0] >> 1)


class Failures:
    def __init__(self) -> None:
        self._streak, self._limit = 0, FIRST_FAILURES

    def note(self, outcome: Outcome) -> None:
        self._streak += 1
        if not outcome.fault:
            self._streak, self._limit = 0, LATER_FAILURES
        elif self._streak >= self._limit:
            raise TrialError(f"{self._streak} trials in a row failed. The last: {outcome.fault}")
