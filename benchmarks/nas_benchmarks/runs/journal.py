"""The evaluations of one search: each is stored before the agent hears of it, and replayed later.

An agent's state is never stored. It follows from the seed and the results, so resuming runs the
agent again from its start, and answers it from here for as long as there are answers.
"""

import dataclasses

import numpy as np

from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_gym.outcome import Outcome
from nas_gym.search.record import Evaluation
from nas_gym.search.rules import Search
from nas_gym.search.trials import Failures
from nas_gym.task import LookupTask


class Diverged(BaseException):
    """On replay the agent chose otherwise. Not an Exception, so that agents let it through."""


class Journal:
    """With no run folder, it only watches for trials that keep failing."""

    def __init__(self, run: Run | None, arm: Arm, seed: int) -> None:
        self._run, self._task, self._key = run, arm.task, (arm.label, str(seed))
        self._failures = Failures()
        # Each evaluation, after the number of proposals that the agent had drawn by then.
        self.stored = run.evaluations(*self._key) if run else []
        self._outcomes = run.outcomes(*self._key) if run and arm.trained else {}
        self.drawn = 0

    def watch(self, search: Search) -> None:
        self._search, search.on_evaluation = search, self._note
        if self.stored:
            search.hold_clock(self.stored[0][1].seconds)

    def outcome(self, choices: list[int]) -> Outcome | None:
        """That of a trial that finished before the interruption."""
        return self._outcomes.get(tuple(choices))

    def keep(self, choices: list[int], outcome: Outcome) -> None:
        """Store a finished trial that the search has not charged yet."""
        if self._run:
            self._run.add_outcome(*self._key, choices, outcome)

    def _note(self, evaluation: Evaluation) -> None:
        number, outcome = evaluation.queries, evaluation.outcome
        if number <= len(self.stored):
            if evaluation.choices != self.stored[number - 1][1].choices:
                raise Diverged
            following = self.stored[number][1].seconds if number < len(self.stored) else None
            self._search.hold_clock(following)
            return
        if self._run and isinstance(self._task, LookupTask):
            test = self._task.test(np.array([evaluation.choices]))
            outcome = outcome if test is None else dataclasses.replace(outcome, test=test.item())
        if self._run:
            self._run.add_evaluation(*self._key, self.drawn, evaluation._replace(outcome=outcome))
        self._failures.note(outcome)
