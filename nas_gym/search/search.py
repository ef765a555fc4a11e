"""A search: an evaluator that wraps a task with a cache, a budget, a stuck counter and a log."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.episodes.evaluator import Evaluator, TaskEvaluator
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome
from nas_gym.search import ledger
from nas_gym.search.accounts import Accounts, Evaluation
from nas_gym.search.history import History
from nas_gym.search.record import Record
from nas_gym.search.runner import Runner
from nas_gym.search.saving import Saver
from nas_gym.space import INVALID

_TICK_SECONDS = 0.1
_log = logging.getLogger(__name__)


class SearchOver(BaseException):
    """Ends an agent's loop. Not an Exception, so that its own error handling lets it through."""


class Search(Evaluator):
    """One search per environment of a batch, or one that they all share.

    It takes each proposal through its parts: the `accounts` charge it, the `runner` runs its
    trial, the `history` makes the records, and the `saver` writes them.
    """

    def __init__(self, bare: TaskEvaluator, protocol: dict[str, Any], shared: bool = False) -> None:
        self.bare = bare
        self.out = bare.out
        self._rows = len(bare.active)
        self.count = 1 if shared else self._rows
        length = len(bare.space.sizes)
        self.accounts = Accounts(bare.out, bare.goal, length, self.count, not bare.lookup)
        if bare.lookup and bare.goal.fidelity.carries_on:
            self.accounts.counted = bare.lookup.reached
        self.history = History(bare, self.accounts, protocol)
        self.saver = Saver(bare, self.accounts, self.history)
        self.on_progress: Callable[[float], None] | None = None
        self.on_evaluation: Callable[[Evaluation], None] | None = None
        self.on_trial: Callable[[Evaluation, bool], None] | None = None  # And whether it is new.
        self._in_full = False
        self._begin()

    def _begin(self) -> None:
        self.runner = Runner(self.bare, self.accounts)
        self.stopped = False
        self.any_stopped = False
        self.active = np.ones(self._rows, np.bool_)
        self.info = {"cached": self.out.cached, "stop": np.full(self._rows, "", "U6")}
        self._past: deque[tuple[list[int], Outcome]] = deque()
        self._next_tick = 0.0
        self._warned = False

    def __repr__(self) -> str:
        many = f"{self.count} searches" if self.count > 1 else "Search"
        return f"<{many} of {self.bare.task.name}, after {self.queries} queries>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"on_progress": None, "on_evaluation": None, "on_trial": None}

    @property
    def queries(self) -> int:
        """The distinct valid evaluations so far, of all the searches."""
        return int(self.accounts.ledger.totals[:, ledger.QUERIES].sum())

    @property
    def best(self) -> float | None:
        """The winner's validation score so far, in the search that does best."""
        goal = self.accounts.goal
        totals = self.accounts.ledger.totals
        scores = goal.sign * totals[:, ledger.BEST_GAIN]
        ranking = goal.ranking(totals[:, ledger.BEST_TIER], scores)
        return float(scores[ranking[0]]) if len(ranking) else None

    def records(self) -> list[Record]:
        """Return a snapshot of each search. Only a record has test scores."""
        return self.history.records()

    def record(self) -> Record:
        """Return a snapshot of the one search of a single or shared environment."""
        if self.count > 1:
            raise ArgumentError(f"this environment runs {self.count} searches: call records()")
        return self.records()[0]

    def save_model(self, folder: str | os.PathLike[str]) -> None:
        """Save the winner of the one search, with the weights that earned its score."""
        self.saver.save_model(Path(folder).expanduser())

    def restart(self, rows: Array | None = None) -> None:
        """Begin a new search, with an empty cache and the whole budget.

        Args:
            rows: A mask of the environments in which to do so. By default, it is in all of them.
        """
        if rows is None or (self.count == 1 and np.all(rows)):
            self.saver.save(range(self.count))
            self.saver.saved.clear()
            self.accounts.clear()
            self._begin()
            return
        rows = np.asarray(rows)
        if rows.shape != (self.count,) or rows.dtype != bool:
            checks.refuse("rows", f"a boolean for each of the {self.count} searches", rows)
        searches = np.flatnonzero(rows).tolist()
        self.saver.save(searches)
        self.saver.saved.difference_update(searches)
        self.accounts.restart(searches, self.bare.seeds)
        self.show_stops()

    # For agents and drivers.

    @property
    def bounded(self) -> bool:
        """Whether a budget, or the stuck counter, will end it."""
        return bool(np.isfinite(self.accounts.rules.limits).any())

    @property
    def expected_queries(self) -> int | None:
        """About how many queries the budget allows each search, unless it is only of time."""
        proposals, queries, cost, *_ = self.accounts.rules.limits.tolist()
        most = min(proposals, queries, cost / max(self.bare.task.mean_cost, 1e-9))
        return math.ceil(most) if math.isfinite(most) else None

    def train_in_full(self) -> None:
        """For an agent that knows nothing of fidelity: whatever it chooses, use the highest."""
        self._in_full = bool(self.bare.goal.fidelity)

    def begin_with(self, past: Sequence[tuple[list[int], Outcome]]) -> None:
        """Answer the first proposals with those results, for free. Their numbers end at 0."""
        self._past = deque(past)
        self.accounts.ledger.skip_to(1 - len(past))

    def check_clock(self) -> None:
        """Stop if the minutes are over, though no proposal has come to be charged."""
        book = self.accounts.ledger
        if not self.stopped and self.accounts.clock.read() >= book.limits[ledger.SECONDS]:
            book.totals[:, ledger.SECONDS] = book.limits[ledger.SECONDS]
            book.totals[:, ledger.STOP] = ledger.BUDGET
            self.show_stops()

    def show_stops(self) -> None:
        """Tell the environment which searches the accounts have stopped."""
        codes = self.accounts.ledger.totals[:, ledger.STOP].astype(int)
        self.active[:] = codes == ledger.RUNNING
        self.info = self.info.copy()
        self.info["stop"][:] = np.array(ledger.STOP_REASONS)[codes]
        self.any_stopped = bool(codes.any())
        self.stopped = bool(codes.all())
        if self.stopped:
            self.runner.end()

    def tell(self, choices: list[int], outcome: Outcome | None = None) -> None:
        """Evaluate one architecture in the first row, perhaps with an outcome from elsewhere."""
        self.evaluate(np.array([choices] * self._rows), np.arange(self._rows) == 0, outcome)

    # For the environment.

    def note_late_step(self) -> None:
        if not self._warned:
            self._warned = True
            _log.warning(
                "The search has stopped, so this environment now scores nothing and every "
                "reward is 0. To evaluate a policy, make a fresh environment."
            )

    def evaluate(self, choices: Array, rows: Array, known: Outcome | None = None) -> None:
        """Fill `out` for the masked rows. A `known` outcome stands in for the task's answer."""
        bare = self.bare
        accounts = self.accounts
        if not accounts.seeds:
            accounts.seeds = bare.seeds.copy()
        if is_past := bool(self._past):
            choices[rows], known = self._past.popleft()
        elif self._in_full:
            fidelity = bare.goal.fidelity
            choices[rows] = fidelity.in_full(fidelity.architectures(choices[rows]))
        bare.identify(choices, rows)
        misses = accounts.admit(choices)
        if bare.lookup and bare.goal.names:
            bare.measure(choices)
        if known:
            outcomes = dict.fromkeys(np.flatnonzero(misses != INVALID).tolist(), known)
            self._charge(choices, range(self._rows), outcomes, is_past)
        elif accounts.real_trials:
            self.runner.run(choices, self._charge, self._after_wait)
        else:
            bare.look_up(choices, misses)
            if self.on_evaluation:
                self._charge(choices, range(self._rows), {})
                return
            if accounts.charge(choices, 0, self._rows):
                self.show_stops()
            self._after_charge()

    def _after_wait(self) -> None:
        if self.on_evaluation:  # Only a study cuts a trial short.
            self.check_clock()
            if self.stopped:
                raise SearchOver

    def _charge(
        self, choices: Array, rows: range, outcomes: dict[int, Outcome], is_past: bool = False
    ) -> None:
        """Charge those rows, and tell of each new result."""
        accounts = self.accounts
        runner = self.runner
        winners = [account.winner for account in accounts.each]
        news = accounts.charge_outcomes(choices, rows, outcomes, free=is_past)
        if runner.by_epoch:
            runner.drop_copies(winners, news)
            runner.drop_checkpoints()
        if accounts.ledger.counts[ledger.STOPPED]:
            self.show_stops()
        if not is_past:
            gives_up = runner.gives_up  # A replay's last result changes it for later ones.
            for evaluation in news:
                if self.on_evaluation:
                    self.on_evaluation(self.history.completed(evaluation))
                if self.on_trial:
                    self.on_trial(evaluation, gives_up)
            for row, outcome in outcomes.items():
                if accounts.real_trials and self.out.evaluated[row]:
                    runner.failures.note(outcome, gives_up)
        self._after_charge()

    def _after_charge(self) -> None:
        if self.stopped:
            self.saver.save(range(self.count))
        if self.on_progress and self.accounts.clock.reading >= self._next_tick:
            self._next_tick = self.accounts.clock.reading + _TICK_SECONDS
            self.on_progress(self.accounts.ledger.progress())
