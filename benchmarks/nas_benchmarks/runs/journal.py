"""The evaluations of one search: each is stored before the agent hears of it, and replayed later.

An agent's state is never stored. It follows from the seed and the results, so resuming runs the
agent again from its start, and answers it from here for as long as there are answers. If it then
chooses otherwise, as a newer version may, it starts afresh with every stored evaluation charged.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from nas_benchmarks.runs.store import Run
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.accounts import Evaluation
from nas_gym.search.executors import Done, Executor
from nas_gym.search.runner import Runner
from nas_gym.search.search import Search


class Driver(Protocol):
    """An agent with a search that has not begun. Either method may go on to the search's end."""

    search: Search

    def run(self) -> None:
        """Let the agent choose from its start, at least as far as the stored evaluations go."""

    def run_after(self, stored: Iterator[Evaluation]) -> None:
        """Begin with those evaluations, each charged before the next is taken."""


AnyDriver = TypeVar("AnyDriver", bound=Driver)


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
        self.upcoming: tuple[int, Evaluation] | None = None  # In a replay, the next of those.
        self.drawn = 0

    def replay(self, new_driver: Callable[[], AnyDriver]) -> AnyDriver:
        """Return a driver whose search has been charged every stored evaluation."""
        driver = new_driver()
        self._watch(driver.search)
        with suppress(Diverged):
            driver.run()
            if not self.upcoming:
                return driver
        driver = new_driver()
        self._watch(driver.search)
        driver.run_after(self._with_old_numbers())
        return driver

    def _watch(self, search: Search) -> None:
        self._search = search
        self._noted = 0
        search.on_evaluation = self._note
        if self.stored:
            self._await_next()

    def _with_old_numbers(self) -> Iterator[Evaluation]:
        """Each keeps its number, without the repeats before it, even if the budget has ended."""
        for _, evaluation in self.stored:
            self._search.accounts.ledger.skip_to(evaluation.proposals)
            self._search.show_stops()
            yield evaluation

    def keep(self, choices: list[int], outcome: Outcome) -> None:
        """Store a finished trial that the search has not charged yet."""
        if self._run:
            self._run.add_outcome(*self._key, choices, outcome)

    def _note(self, evaluation: Evaluation) -> None:
        number = self._noted
        self._noted += 1
        if self.upcoming:
            if evaluation.choices != self.upcoming[1].choices:
                raise Diverged
            self._await_next()
        elif self._run:
            self._run.add_evaluation(*self._key, number, self.drawn, evaluation)

    def _await_next(self) -> None:
        """A replayed evaluation has its old time, and its failure ends nothing."""
        self.upcoming = self.stored[self._noted] if self._noted < len(self.stored) else None
        self._search.runner.gives_up = not self.upcoming
        if self.upcoming:
            self._search.accounts.clock.hold(self.upcoming[1].seconds)
        else:
            self._search.accounts.clock.run_on()

    def retry(self, runner: Runner, executor: Executor) -> None:
        """Run each failed trial again, and store its outcome in the old one's place."""
        if not self._run or not any(outcome.fault for outcome in self.outcomes.values()):
            return
        failed = [each.choices for _, each in self.stored if each.outcome.fault]
        self._run.forget_failures(*self._key)
        self.outcomes = {key: each for key, each in self.outcomes.items() if not each.fault}
        runner.use(Replaying(self, executor, keeps=True))

        def replace(choices: list[int], outcome: Outcome) -> None:
            self.keep(choices, outcome)
            failed.remove(choices)

        for choices in failed.copy():
            runner.executor.submit(runner.trial(choices), partial(replace, choices))
        while failed:
            runner.executor.wait()
        runner.end()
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
        if self._journal.upcoming:  # The next stored evaluation would need no wait.
            raise Diverged
        self._inner.wait()

    def cancel(self) -> None:
        self._inner.cancel()
