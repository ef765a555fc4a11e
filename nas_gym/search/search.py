"""A search: an evaluator that wraps a task with a cache, a budget, a stuck counter and a log."""

import math
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym._core import checks
from nas_gym._core.evaluator import Evaluator, TaskEvaluator
from nas_gym._core.trials import Failures
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array, clock, integers
from nas_gym.outcome import Outcome, Trial
from nas_gym.search import cache, ledger
from nas_gym.search.executors import EpochByEpoch, Executor, Inline
from nas_gym.search.history import History
from nas_gym.search.ledger import Ledger
from nas_gym.search.payments import Payments
from nas_gym.search.record import Evaluation, Record
from nas_gym.search.record_files import save_records, writable_folder
from nas_gym.space import INVALID, hash_encodings
from nas_gym.task import TrainedTask

MAX_COUNT = 10**15
BUDGETS = {
    "queries": ledger.QUERIES,
    "proposals": ledger.PROPOSALS,
    "cost": ledger.SPENT,
    "minutes": ledger.SECONDS,
}
_TICK_SECONDS = 0.1


def checked_budget(**limits: float | None) -> dict[str, float]:
    """The limits that are set, each checked."""
    budget: dict[str, float] = {}
    for name, value in limits.items():
        if value is not None and name in ("queries", "proposals"):
            whole = isinstance(value, float) and value.is_integer()  # Such as 1e4.
            budget[name] = checks.integer(name, int(value) if whole else value, 1, MAX_COUNT)
        elif value is not None:
            budget[name] = checks.positive(name, value)
    return budget


class SearchOver(BaseException):
    """Ends an agent's loop. Not an Exception, so that its own error handling lets it through."""


class Search(Evaluator):
    """One search per environment of a batch, or one that they all share.

    All the search wrappers around an environment configure the same object, their `search`.
    """

    _ledger: Ledger
    _history: History
    _payments: Payments
    _saved: bool

    def __init__(self, task: TaskEvaluator, protocol: dict[str, Any], shared: bool = False) -> None:
        self._task, self._protocol, self.out = task, protocol, task.out
        self._rows = len(task.active)
        self.count = 1 if shared else self._rows
        self.on_progress: Callable[[float], None] | None = None
        self.on_evaluation: Callable[[Evaluation], None] | None = None
        self.replaying = False  # Whether evaluations are old ones, whose failures end nothing.
        space = task.task.space
        self._levels = space if isinstance(space, FidelitySpace) else None
        self._in_full = False
        self._plain = not task.goal and not self._levels  # Whether the best score is the winner's.
        self._sign = -1.0 if task.task.minimise else 1.0
        self._rules: dict[str, Any] = {"cache": None, "patience": None, "budget": None}
        self._limits = np.full(ledger.STREAK + 1, math.inf)
        self._caching = False
        self._keep = 0 if self._plain else ledger.EVALUATIONS
        self._name: str | None = None
        self._out: str | None = None
        self._clear()

    def __repr__(self) -> str:
        many = f"{self.count} searches" if self.count > 1 else "Search"
        return f"<{many} of {self._task.task.name}, after {self.queries} queries>"

    def _set_rule(self, wrapper: str, rule: str, value: object) -> None:
        if self._rules[rule] is not None:
            raise ArgumentError(f"env already has a {wrapper} wrapper; wrap a new environment")
        self._rules[rule] = value

    def set_cache(self, key: str = "architecture") -> None:
        checks.one_of("key", key, ("architecture", "encoding"))
        self._set_rule("CacheEvaluations", "cache", key)
        self._caching = True
        if key == "encoding":
            self._ledger = self._ledger._replace(cache_keys=self.out.keys.copy())

    def set_patience(self, patience: int = 2000) -> None:
        patience = checks.integer("patience", patience, 1, MAX_COUNT)
        self._set_rule("StopWhenStuck", "patience", patience)
        self._limits[ledger.STREAK] = patience

    def set_budget(
        self,
        queries: int | None = None,
        proposals: int | None = None,
        cost: float | None = None,
        minutes: float | None = None,
    ) -> None:
        budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
        budget = budget or dict(self._task.task.default_budget)
        self._set_rule("Budget", "budget", budget)
        for name, limit in budget.items():
            self._limits[BUDGETS[name]] = 60 * limit if name == "minutes" else limit

    def set_record(
        self,
        out: str | os.PathLike[str] | None = None,
        name: str = "agent",
        keep: str = "evaluations",
    ) -> None:
        if self._name is not None:
            raise ArgumentError("env already has a RecordSearch wrapper; wrap a new environment")
        checks.text("name", name)
        kept = ledger.KEEP.index(checks.one_of("keep", keep, ledger.KEEP))
        self._keep = max(self._keep, kept)
        self._out = None if out is None else str(writable_folder(out))
        self._name = name

    def run_trials_on(self, executor: Executor) -> None:
        """In place of this process."""
        by_epoch = self._levels and self._levels.carries_on and not self._task.lookup
        self.executor: Executor = EpochByEpoch(executor) if by_epoch else executor

    def train_in_full(self) -> None:
        """For an agent that knows nothing of fidelity: whatever it chooses, use the highest."""
        self._in_full = self._levels is not None

    def restart(self, rows: Array | None = None) -> None:
        """Begin a new search, with an empty cache and the whole budget: everywhere, or in the
        environments that `rows` flags."""
        if rows is None or (self.count == 1 and np.all(rows)):
            self.save()
            self._clear()
            return
        if (rows := np.asarray(rows)).shape != (self.count,) or rows.dtype != bool:
            checks.refuse("rows", f"a boolean for each of the {self.count} searches", rows)
        totals, searches = self._ledger.totals, np.flatnonzero(rows).tolist()
        if self._out and not self._saved and totals[rows, ledger.PROPOSALS].any():
            records = self.records()
            save_records([records[search] for search in searches], self._out)
        self._ledger.table[rows], totals[rows] = cache.EMPTY, 0
        totals[rows, ledger.BEST], totals[rows, ledger.BEGUN] = -math.inf, self.seconds()
        self._history.forget(self._ledger, searches)
        self._payments.forget(searches)
        for search in searches:
            self._seeds[search] = self._task.seeds[search]
        self._saved = False
        self._publish_stops()

    def _clear(self) -> None:
        rows, encoded = self._rows, self._rules["cache"] == "encoding"
        self.stopped = self.any_stopped = False
        self.active = np.ones(rows, np.bool_)
        self.reasons = np.full(rows, "", "U6")
        self.info = {"cached": self.out.cached, "stop": self.reasons}
        self._ledger = Ledger(
            table=cache.new_table(self.count),
            totals=np.zeros((self.count, ledger.STOP + 1)),
            limits=self._limits,
            log=np.zeros((0, ledger.LOG_COLUMNS)),
            log_choices=np.zeros((0, len(self._task.task.space.sizes)), np.int16),
            status=np.zeros(ledger.STOPPED + 1, np.int64),
            cache_keys=self.out.keys.copy() if encoded else self.out.keys,
            misses=np.zeros(rows, np.int64),
            free=np.zeros(rows, np.bool_),
        )
        self._totals = self._ledger.totals
        self._totals[:, ledger.BEST] = -math.inf
        self._history = History(self._task, self.count)
        self._payments = Payments(self.count, len(self._levels.levels) if self._levels else 1)
        self._failures = Failures(self._task.goal)
        self._seeds: list[int] = []
        self._started: float | None = None
        self._held: float | None = None
        self._next_tick = 0.0
        self._saved = self._warned = False
        self.run_trials_on(Inline(self._task.train))
        self._make_room()

    def _make_room(self) -> None:
        book = self._ledger
        logged, most_queries = book.status[[ledger.LOGGED, ledger.MOST_QUERIES]].tolist()
        book = book._replace(
            table=cache.with_room(book.table, most_queries + self._rows // self.count)
        )
        if logged + self._rows > len(book.log):
            extra = ((0, len(book.log) // 2 + self._rows), (0, 0))
            book = book._replace(
                log=np.pad(book.log, extra), log_choices=np.pad(book.log_choices, extra)
            )
        self._ledger = book

    def seconds(self) -> float:
        """How long the search has run. Its clock starts when it is first read."""
        if self._started is None:
            self._started = clock() - self._totals[:, [ledger.SECONDS, ledger.BEGUN]].sum(1).max()
            self.fix_seeds()
        return clock() - self._started if self._held is None else self._held

    def hold_clock(self, seconds: float | None) -> None:
        """Stop the clock at a time, to replay or simulate a search; with None, let it run on."""
        self._started, self._held = clock() - self.seconds(), seconds

    def fix_seeds(self) -> None:
        """Take the environment's present seeds as the search's. The first proposal does so too."""
        self._seeds = self._seeds or self._task.seeds.copy()

    @property
    def queries(self) -> int:
        """The distinct valid evaluations so far, of all the searches."""
        return int(self._totals[:, ledger.QUERIES].sum())

    @property
    def best(self) -> float | None:
        """The validation score of the chosen architecture so far, in the search that does best."""
        scores = self._totals[:, ledger.BEST].tolist()
        if not self._plain:
            scores = [self._sign * r.score for r in self.records() if r.score is not None]
        best: float = max(scores, default=-math.inf)
        return self._sign * best if best > -math.inf else None

    @property
    def bounded(self) -> bool:
        """Whether a budget, or the stuck counter, will end it."""
        return bool(np.isfinite(self._limits).any())

    @property
    def has_model(self) -> bool:
        """Whether `save_model` has something to save."""
        return self.count == 1 and self._history.model() is not None

    def has_room(self, running: int) -> bool:
        """Whether the one search can take a proposal and still count that many running trials."""
        total, limits = self._totals[0].tolist(), self._limits.tolist()
        counted = all(total[k] + running < limits[k] for k in (ledger.PROPOSALS, ledger.QUERIES))
        patient = not running or total[ledger.STREAK] + 1 < limits[ledger.STREAK]
        return counted and patient and not self.stopped

    def check_clock(self) -> None:
        """Stop if the minutes are over, though no proposal has come to be charged."""
        if not self.stopped and self.seconds() >= self._limits[ledger.SECONDS]:
            self._totals[:, ledger.SECONDS] = self._limits[ledger.SECONDS]
            self._totals[:, ledger.STOP] = ledger.STOP_REASONS.index("budget")
            self._publish_stops()

    def note_late_step(self) -> None:
        if not self._warned:
            self._warned = True
            print(
                "Warning: the search has stopped, so this environment now scores nothing and every "
                "reward is 0. To evaluate a policy, make a fresh environment.",
                file=sys.stderr,
            )

    def trial(self, choices: list[int], row: int = 0) -> Trial:
        """With the seed that the row's search started with, whatever later resets passed."""
        search = row % self.count
        seed, best = (self._seeds or self._task.seeds)[search], self._totals[search, ledger.BEST]
        return self._task.trial(choices, seed, float(best))

    def evaluate(self, choices: Array, rows: Array, known: Outcome | None = None) -> None:
        """`known` stands in for the task's answer."""
        task, book, out = self._task, self._ledger, self.out
        if self._started is None:
            self.seconds()
        if self._in_full and self._levels:
            choices[rows, -1] = len(self._levels.levels) - 1
        task.identify(choices, rows)
        if book.cache_keys is not out.keys:
            hash_encodings(choices, out.keys != INVALID, book.cache_keys)
        ledger.admit(out.keys, book, self._caching, self._levels is None)
        outcomes: dict[int, Outcome] = {}
        if task.lookup and not known:
            task.look_up(choices, book.misses)
        else:
            missed = np.flatnonzero(book.misses != INVALID).tolist()
            outcomes = dict.fromkeys(missed, known) if known else self._train(choices, missed)
            task.enter(outcomes)
        self._charge(choices, outcomes)

    def tell(self, choices: list[int], outcome: Outcome | None = None) -> None:
        """Evaluate one architecture in the first row, with an outcome that was got elsewhere."""
        self.evaluate(np.array([choices] * self._rows), np.arange(self._rows) == 0, outcome)

    def restore(self, evaluation: Evaluation) -> None:
        """Charge a stored evaluation again, after as many proposals as it came after then."""
        self._totals[0, [ledger.PROPOSALS, ledger.STOP]] = evaluation.proposals - 1, 0
        self._publish_stops()
        self.tell(evaluation.choices, evaluation.outcome)

    def look_up(self, choices: list[int]) -> tuple[Outcome, float]:
        """One result of a lookup task, and what it would cost now. Nothing is charged."""
        rows = np.array([choices])
        keys = self._task.task.space.keys(rows)
        self._task.look_up(rows, keys)
        outcome = Outcome(self.out.score.item(), self.out.cost.item())
        return outcome, max(outcome.cost - self._payments.paid(0, keys.item())[1], 0)

    def _train(self, choices: Array, rows: list[int]) -> dict[int, Outcome]:
        found: dict[int, Outcome] = {}
        try:
            for row in rows:
                trial = self.trial(choices[row].tolist(), row)
                self.executor.submit(trial, partial(found.__setitem__, row))
            while len(found) < len(rows):
                self.executor.wait()
                if not found and self.on_evaluation:  # A study's minutes cut a trial short.
                    self.check_clock()
                    if self.stopped:
                        raise SearchOver
        except BaseException:
            self.executor.cancel()
            raise
        return found

    def _charge(self, choices: Array, outcomes: Mapping[int, Outcome]) -> None:
        task, book, seconds = self._task, self._ledger, self.seconds()
        if watched := outcomes or self.on_evaluation:
            first, whole = int(book.status[ledger.LOGGED]), self.out.cost.tolist()
        if self._levels and self._levels.carries_on and self._caching:
            self._payments.discount(book, self.out.cost)
        choices, seconds, sign = integers(choices), float(seconds), self._sign
        eventful = ledger.settle(choices, self.out, book, seconds, sign, self._caching, self._keep)
        news = self._history.note(book, first, outcomes, whole) if watched else ()
        if task.goal.names:
            task.measure(choices, self._history.trials_of(outcomes))
        if eventful:
            self._publish_stops()
            self._make_room()
        replayed = self.replaying
        if self.on_evaluation:
            for evaluation in news:
                self.on_evaluation(self._history.completed(evaluation))
        for row, outcome in () if task.lookup else outcomes.items():
            if self.out.evaluated[row]:
                self._failures.note(outcome, replayed)
        if self.stopped:
            self.save()
        if self.on_progress and seconds >= self._next_tick:
            self._next_tick = seconds + _TICK_SECONDS
            self.on_progress(self.progress())

    def _publish_stops(self) -> None:
        codes = self._totals[:, ledger.STOP].astype(int)
        self.active[:] = codes == 0
        self.info = self.info.copy()
        self.reasons[:] = np.array(ledger.STOP_REASONS)[codes]
        self.any_stopped, self.stopped = bool(codes.any()), bool(codes.all())
        if self.stopped and isinstance(self._task.task, TrainedTask):
            self._task.task.release()

    def progress(self) -> float:
        """The share of the budget that is spent, averaged over the searches."""
        shares = self._totals[:, : ledger.STREAK] / self._limits[: ledger.STREAK]
        return float(np.where(self._totals[:, ledger.STOP] > 0, 1, shares.max(1).clip(0, 1)).mean())

    def records(self) -> list[Record]:
        """A snapshot of each search. Only a record has test scores."""
        protocol = {**self._protocol, **self._rules}
        return self._history.records(self._ledger, self._name or "agent", self._seeds, protocol)

    def record(self) -> Record:
        """A snapshot of the one search of a single or shared environment."""
        if self.count > 1:
            raise ArgumentError(f"this environment runs {self.count} searches: call records()")
        return self.records()[0]

    def save_model(self, folder: str | os.PathLike[str]) -> None:
        """Save the chosen model of the one search, with the weights that earned its score."""
        task, chosen = self._task.task, self._history.model()
        if self.count > 1 or not chosen or not isinstance(task, TrainedTask):
            raise ArgumentError(
                "there is no model to save: this search has trained none, or is many"
            )
        task.save_model(chosen.choices, chosen.outcome, Path(folder).expanduser())

    def save(self) -> None:
        """Write the records to `out`, if that is set and there is anything new to write."""
        if self._out and not self._saved and self._totals[:, ledger.PROPOSALS].any():
            save_records(self.records(), self._out)
            self._saved = True

    def __getstate__(self) -> dict[str, Any]:
        # The clock's zero means nothing in another process; `seconds` resumes from the totals.
        return self.__dict__ | {"_started": None, "on_progress": None, "on_evaluation": None}
