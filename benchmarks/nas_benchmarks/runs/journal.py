"""The evaluations of one search: each is stored before the agent hears of it, and replayed later.

An agent's state is never stored. It follows from the seed and the results, so resuming runs the
agent again from its start, and answers it from here for as long as there are answers. If it then
chooses otherwise, as a newer version may, it starts afresh with every stored evaluation charged.
"""

from collections.abc import Iterator, Sequence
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
        self._run = run
        self._key = (label, str(seed))
        # Each evaluation, after the number of proposals that the agent had drawn by then.
        self.stored = run.evaluations(*self._key) if run else []
        self.outcomes = run.outcomes(*self._key) if run else {}
        self.drawn = 0
        self._noted = 0
        self.replaying = False  # Whether a search is watched that has stored evaluations to come.

    def watch(self, search: Search) -> None:
        """Follow a search from its start."""
        self._search = search
        self._noted = 0
        search.on_evaluation = self._note
        if self.stored:
            self._await_next()

    def restoring(self, first: Sequence[list[int]] = ()) -> Iterator[list[int]]:
        """Yield each stored architecture, with the search set to charge it in its old place.

        Then yield those of `first` that are not among them.
        """
        for _, evaluation in self.stored:
            self._search.skip_to(evaluation.proposals)
            yield evaluation.choices
        stored = [evaluation.choices for _, evaluation in self.stored]
        yield from (choices for choices in first if choices not in stored)

    def keep(self, choices: list[int], outcome: Outcome) -> None:
        """Store a finished trial that the search has not charged yet."""
        if self._run:
            self._run.add_outcome(*self._key, choices, outcome)

    def _note(self, evaluation: Evaluation) -> None:
        number = self._noted
        self._noted += 1
        if number >= len(self.stored):
            if self._run:
                self._run.add_evaluation(*self._key, number, self.drawn, evaluation)
        elif evaluation.choices == self.stored[number][1].choices:
            self._await_next()
        else:
            raise Diverged

    def _await_next(self) -> None:
        """A replayed evaluation has its old time, and its failure ends nothing."""
        self.replaying = self._noted < len(self.stored)
        self._search.gives_up = not self.replaying
        if self.replaying:
            self._search.clock.hold(self.stored[self._noted][1].seconds)
        else:
            self._search.clock.run_on()

    def retry(self, search: Search, executor: Executor) -> None:
        """Run each failed trial again, and store its outcome in the old one's place."""
        if not self._run or not any(outcome.fault for outcome in self.outcomes.values()):
            return
        failed = [each.choices for _, each in self.stored if each.outcome.fault]
        self._run.forget_failures(*self._key)
        self.outcomes = {key: each for key, each in self.outcomes.items() if not each.fault}
        search.run_trials_on(Replaying(self, executor, keeps=True))

        def replace(choices: list[int], outcome: Outcome) -> None:
            self.keep(choices, outcome)
            failed.remove(choices)

        for choices in failed.copy():
            search.executor.submit(search.trial(choices), partial(replace, choices))
        while failed:
            search.executor.wait()
        search.end_trials()
        self.stored = self._run.evaluations(*self._key)
        self.outcomes = self._run.outcomes(*self._key)


class Replaying:
    """An executor that answers from the journal where it can. If it `keeps`, it stores each new
    outcome at once, for a search that will charge it only later."""

    def __init__(self, journal: Journal, inner: Executor, keeps: bool) -> None:
        self._journal = journal
        self._inner = inner
        self._keeps = keeps
        self.size = inner.size

    def submit(self, trial: Trial, done: Done) -> None:
        if known := self._journal.outcomes.get(tuple(trial.choices)):
            done(known)
        else:
            self._inner.submit(trial, partial(self._keep, trial, done) if self._keeps else done)

    def _keep(self, trial: Trial, done: Done, outcome: Outcome) -> None:
        self._journal.keep(trial.choices, outcome)
        done(outcome)

    def wait(self) -> None:
        if self._journal.replaying:  # The next stored evaluation would need no wait.
            raise Diverged
        self._inner.wait()

    def cancel(self) -> None:
        self._inner.cancel()
