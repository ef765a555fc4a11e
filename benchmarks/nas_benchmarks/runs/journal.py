"""The evaluations of one search: each is stored before the agent hears of it, and replayed later.

An agent's state is never stored. It follows from the seed and the results, so resuming runs the
agent again from its start, and answers it from here for as long as there are answers. If it then
chooses otherwise, as a newer version may, it starts afresh with every stored evaluation charged.
"""

from functools import partial

from nas_benchmarks.runs.store import Run
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.executors import Done, Executor
from nas_gym.search.record import Evaluation
from nas_gym.search.search import Search


class Diverged(BaseException):
    """On replay the agent chose otherwise. Not an Exception, so that agents let it through."""


class Journal:
    """With no run folder, it stores nothing."""

    def __init__(self, run: Run | None, label: str, seed: int) -> None:
        self._run, self._key = run, (label, str(seed))
        # Each evaluation, after the number of proposals that the agent had drawn by then.
        self.stored = run.evaluations(*self._key) if run else []
        self.outcomes = run.outcomes(*self._key) if run else {}
        self.drawn = 0
        self._search: Search | None = None

    def watch(self, search: Search) -> None:
        self._search, search.on_evaluation = search, self._note
        if self.stored:
            search.replaying = True
            search.hold_clock(self.stored[0][1].seconds)

    def keep(self, choices: list[int], outcome: Outcome) -> None:
        """Store a finished trial that the search has not charged yet."""
        if self._run:
            self._run.add_outcome(*self._key, choices, outcome)

    def _note(self, evaluation: Evaluation) -> None:
        if (number := evaluation.queries) > len(self.stored):
            if self._run:
                self._run.add_evaluation(*self._key, self.drawn, evaluation)
            return
        assert self._search
        if evaluation.choices != self.stored[number - 1][1].choices:
            raise Diverged
        self._search.replaying = number < len(self.stored)
        self._search.hold_clock(self.stored[number][1].seconds if self._search.replaying else None)

    def retry(self, search: Search, executor: Executor) -> bool:
        """Run each failed trial again, and store its outcome in the old one's place."""
        failed = [e for _, e in self.stored if e.outcome.fault]
        self.outcomes = {key: each for key, each in self.outcomes.items() if not each.fault}
        search.run_trials_on(Replaying(self, executor, keeps=False))
        left = {evaluation.queries for evaluation in failed}

        def replace(old: Evaluation, outcome: Outcome) -> None:
            assert self._run
            self._run.replace_outcome(*self._key, old, outcome)
            left.remove(old.queries)

        for evaluation in failed:
            search.executor.submit(search.trial(evaluation.choices), partial(replace, evaluation))
        while left:
            search.executor.wait()
        return bool(failed)


class Replaying:
    """An executor that answers from the journal where it can. If it `keeps`, it stores each new
    outcome at once, for a search that will charge it only later."""

    def __init__(self, journal: Journal, inner: Executor, keeps: bool) -> None:
        self._journal, self._inner, self._keeps = journal, inner, keeps

    def submit(self, trial: Trial, done: Done) -> None:
        if known := self._journal.outcomes.get(tuple(trial.choices)):
            done(known)
        else:
            self._inner.submit(trial, partial(self._keep, trial, done) if self._keeps else done)

    def _keep(self, trial: Trial, done: Done, outcome: Outcome) -> None:
        self._journal.keep(trial.choices, outcome)
        done(outcome)

    def wait(self) -> None:
        self._inner.wait()

    def cancel(self) -> None:
        self._inner.cancel()
