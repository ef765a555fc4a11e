"""A search: an evaluator that wraps a task with a cache, a budget, a stuck counter and a log."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.episodes.evaluator import Evaluator, TaskEvaluator
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.files import new_folder, writable_folder
from nas_gym.goals import NO_TIER
from nas_gym.kernels.jit import Array, integers
from nas_gym.outcome import Outcome, Trial
from nas_gym.search import ledger
from nas_gym.search.clock import Clock
from nas_gym.search.executors import EpochByEpoch, Executor, Inline
from nas_gym.search.history import History, Trials
from nas_gym.search.ledger import Ledger
from nas_gym.search.payments import Payments
from nas_gym.search.record import Evaluation, Record
from nas_gym.search.record_files import save_records
from nas_gym.search.rules import BUDGETS, MAX_COUNT, checked_budget
from nas_gym.space import INVALID, hash_encodings
from nas_gym.task import TrainedTask
from nas_gym.trial_folders import TrialFolders
from nas_gym.trials.running import Failures

_TICK_SECONDS = 0.1
_log = logging.getLogger(__name__)


class SearchOver(BaseException):
    """Ends an agent's loop. Not an Exception, so that its own error handling lets it through."""


class Search(Evaluator):
    """One search per environment of a batch, or one that they all share.

    All the search wrappers around an environment configure the same object, their `search`.
    """

    def __init__(
        self, evaluator: TaskEvaluator, protocol: dict[str, Any], shared: bool = False
    ) -> None:
        self._evaluator = evaluator
        self._protocol = protocol
        self._goal = evaluator.goal
        self._rows = len(evaluator.active)
        self.out = evaluator.out
        self.count = 1 if shared else self._rows
        self.on_progress: Callable[[float], None] | None = None
        self.on_evaluation: Callable[[Evaluation], None] | None = None
        self.on_trial: Callable[[Evaluation, bool], None] | None = None  # And whether it is new.
        self.gives_up = True  # Whether failures in a row end the search with an error.
        self._space = space = evaluator.task.space
        self._carries_on = isinstance(space, FidelitySpace) and space.fidelity.carries_on
        self.by_epoch = self._carries_on and not evaluator.lookup  # How its trials are run.
        self._in_full = False
        self._sign = self._goal.sign
        # Whether a score alone does not tell the winner. Then reports need every evaluation.
        self._tiered = bool(self._goal or self._goal.fidelity)
        self._keep = ledger.KEEP_EVALUATIONS if self._tiered else ledger.KEEP_IMPROVEMENTS
        self._rules: dict[str, Any] = {"cache": None, "patience": None, "budget": None}
        self._limits = np.full(ledger.STREAK + 1, math.inf)
        self._caching = False
        self._name: str | None = None
        self._folder: Path | None = None
        self._keeps_model = True
        self._saved_winner: Evaluation | None = None
        self._clear()

    def _clear(self) -> None:
        self.stopped = self.any_stopped = False
        self.active = np.ones(self._rows, np.bool_)
        self.reasons = np.full(self._rows, "", "U6")
        self.info = {"cached": self.out.cached, "stop": self.reasons}
        self.clock = Clock()
        cache_keys = self.out.keys.copy() if self._rules["cache"] == "encoding" else self.out.keys
        self._ledger = Ledger.new(self.count, len(self._space.sizes), self._limits, cache_keys)
        self._history = History(self._evaluator, self.count)
        self._payments = [Payments() for _ in range(self.count)]
        self._failures = Failures(self._goal)
        self._past: deque[tuple[list[int], Outcome]] = deque()
        self._seeds: list[int] = []
        self._next_tick = 0.0
        self._saved = self._warned = False
        self.run_trials_on(Inline(self._evaluator.train))

    def __repr__(self) -> str:
        many = f"{self.count} searches" if self.count > 1 else "Search"
        return f"<{many} of {self._evaluator.task.name}, after {self.queries} queries>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"on_progress": None, "on_evaluation": None, "on_trial": None}

    # What the wrappers and the drivers set up.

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
        budget = budget or dict(self._evaluator.task.default_budget)
        self._set_rule("Budget", "budget", budget)
        for name, limit in budget.items():
            self._limits[BUDGETS.index(name)] = 60 * limit if name == "minutes" else limit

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
        self._folder = None if out is None else writable_folder(out)
        self._name = self._evaluator.label = name
        self._evaluator.folders.root = self._folder
        self._evaluator.folders.keep_apart()

    def keep_files_in(self, folders: TrialFolders, label: str) -> None:
        """Give trials their folders there, under that label. The caller keeps the model."""
        self._keeps_model = False
        self._evaluator.folders = folders
        self._evaluator.label = label

    def begin_with(self, past: Sequence[tuple[list[int], Outcome]]) -> None:
        """Answer the first proposals with those results, for free. Their numbers end at 0."""
        self._past = deque(past)
        self._ledger.totals[:, ledger.PROPOSALS] = -len(past)

    def run_trials_on(self, executor: Executor) -> None:
        """Use this executor in place of the present process."""
        self.executor: Executor = EpochByEpoch(executor) if self.by_epoch else executor

    def train_in_full(self) -> None:
        """For an agent that knows nothing of fidelity: whatever it chooses, use the highest."""
        self._in_full = bool(self._goal.fidelity)

    def fix_seeds(self) -> None:
        """Take the environment's present seeds as the search's. The first proposal does so too."""
        self._seeds = self._seeds or self._evaluator.seeds.copy()

    def restart(self, rows: Array | None = None) -> None:
        """Begin a new search, with an empty cache and the whole budget.

        Args:
            rows: Flags for the environments in which to do so. By default, it is in all of them.
        """
        if rows is None or (self.count == 1 and np.all(rows)):
            self.save()
            self._clear()
            return
        rows = np.asarray(rows)
        if rows.shape != (self.count,) or rows.dtype != bool:
            checks.refuse("rows", f"a boolean for each of the {self.count} searches", rows)
        searches = np.flatnonzero(rows).tolist()
        self._save(searches)
        self._ledger.restart(searches, self.clock.read())
        self.fix_seeds()
        for search in searches:
            self._history.trials[search] = Trials()
            self._payments[search] = Payments()
            self._seeds[search] = self._evaluator.seeds[search]
        self._saved = False
        self._publish_stops()

    # How far it has come.

    @property
    def queries(self) -> int:
        """The distinct valid evaluations so far, of all the searches."""
        return int(self._ledger.totals[:, ledger.QUERIES].sum())

    @property
    def best(self) -> float | None:
        """The winner's validation score so far, in the search that does best."""
        totals = self._ledger.totals
        scores = self._sign * totals[:, ledger.BEST_GAIN]
        ranking = self._goal.ranking(totals[:, ledger.BEST_TIER], scores)
        return float(scores[ranking[0]]) if len(ranking) else None

    @property
    def bounded(self) -> bool:
        """Whether a budget, or the stuck counter, will end it."""
        return bool(np.isfinite(self._limits).any())

    @property
    def expected_queries(self) -> int | None:
        """About how many queries the budget allows each search, unless it is only of time."""
        limits = self._limits[: ledger.SECONDS] / [1, 1, max(self._evaluator.task.mean_cost, 1e-9)]
        return math.ceil(limits.min()) if math.isfinite(limits.min()) else None

    def progress(self) -> float:
        """Return the share of the budget that is spent, averaged over the searches."""
        return self._ledger.progress()

    def has_room(self, running: int) -> bool:
        """Say whether the one search can take a proposal, and count that many running trials."""
        streak = self._ledger.totals[0, ledger.STREAK]
        patient = not running or streak + 1 < self._limits[ledger.STREAK]
        return running < self._ledger.queries_left() and patient and not self.stopped

    def check_clock(self) -> None:
        """Stop if the minutes are over, though no proposal has come to be charged."""
        if not self.stopped and self.clock.read() >= self._limits[ledger.SECONDS]:
            self._ledger.totals[:, ledger.SECONDS] = self._limits[ledger.SECONDS]
            self._ledger.totals[:, ledger.STOP] = ledger.BUDGET
            self._publish_stops()

    def note_late_step(self) -> None:
        if not self._warned:
            self._warned = True
            _log.warning(
                "The search has stopped, so this environment now scores nothing and every "
                "reward is 0. To evaluate a policy, make a fresh environment."
            )

    def _publish_stops(self) -> None:
        codes = self._ledger.totals[:, ledger.STOP].astype(int)
        self.active[:] = codes == ledger.RUNNING
        self.info = self.info.copy()
        self.reasons[:] = np.array(ledger.STOP_REASONS)[codes]
        self.any_stopped = bool(codes.any())
        self.stopped = bool(codes.all())
        if self.stopped:
            self.end_trials()

    def end_trials(self) -> None:
        """Drop the trials that are running, and wait for the paused ones to stop."""
        if isinstance(self._evaluator.task, TrainedTask):
            self.executor.cancel()
            self._evaluator.release()

    # Evaluating and charging.

    def evaluate(self, choices: Array, rows: Array, known: Outcome | None = None) -> None:
        """Fill `out` for the flagged rows. A `known` outcome stands in for the task's answer."""
        evaluator, book, out = self._evaluator, self._ledger, self.out
        if not self._seeds:
            self.fix_seeds()
            self.clock.read()
        if is_past := bool(self._past):
            choices[rows], known = self._past.popleft()
        elif self._in_full and isinstance(self._space, FidelitySpace):
            choices[rows] = self._space.fidelity.in_full(choices[rows, :-1])
        evaluator.identify(choices, rows)
        if book.cache_keys is not out.keys:
            hash_encodings(choices, out.keys != INVALID, book.cache_keys)
        ledger.admit(out.keys, book, self._caching)
        if known:
            missed = np.flatnonzero(book.misses != INVALID).tolist()
            self._charge(choices, 0, self._rows, dict.fromkeys(missed, known), is_past)
        elif evaluator.lookup:
            evaluator.look_up(choices, book.misses)
            self._charge(choices, 0, self._rows, {})
        else:
            self._train(choices)

    def tell(self, choices: list[int], outcome: Outcome | None = None) -> None:
        """Evaluate one architecture in the first row, perhaps with an outcome from elsewhere."""
        self.evaluate(np.array([choices] * self._rows), np.arange(self._rows) == 0, outcome)

    def skip_to(self, proposal: int) -> None:
        """Give the next proposal that number, and charge it even if the budget has ended.

        A stored evaluation can so be charged again, without the repeats that came before it.
        """
        self._ledger.totals[0, ledger.PROPOSALS] = proposal - 1
        self._ledger.totals[0, ledger.STOP] = ledger.RUNNING
        self._publish_stops()

    def quote(self, choices: list[int]) -> tuple[Outcome, float]:
        """Return one result of a lookup task, and what it would cost now. Nothing is charged."""
        rows = np.array([choices])
        keys = self._space.keys(rows)
        self._evaluator.look_up(rows, keys)
        outcome = Outcome(self.out.score.item(), self.out.cost.item())
        if not self._carries_on:
            return outcome, outcome.cost
        architecture, level = divmod(keys.item(), int(self._space.sizes[-1]))
        return outcome, self._payments[0].price(architecture, level, outcome.cost) or 0.0

    def trial(self, choices: list[int], row: int = 0) -> Trial:
        """Return a trial to run now, under the seed that the row's search began with."""
        search = row % self.count
        seed = (self._seeds or self._evaluator.seeds)[search]
        tier, gain = self._ledger.totals[search, [ledger.BEST_TIER, ledger.BEST_GAIN]].tolist()
        # Only then must a trial's score be above the winner's for it to take the lead.
        must_beat = tier != NO_TIER and not self._goal.minimise and not self._goal.fidelity
        trial = self._evaluator.trial(choices, seed, gain if must_beat else -math.inf)
        if self.by_epoch:
            self._history.trials[search].protect_winner(trial)
        return trial

    def _train(self, choices: Array) -> None:
        """Charge the rows in order. Trials start only as far ahead as the executor has room, so
        none but those that are running is lost when the budget ends."""
        missed = (self._ledger.misses != INVALID).tolist()
        waiting = deque(np.flatnonzero(missed).tolist())
        found: dict[int, Outcome] = {}
        started = 0  # Trials that are not charged yet.
        try:
            for row in range(self._rows):
                while waiting and started < self.executor.size and self._may_start(started):
                    ahead = waiting.popleft()
                    trial = self.trial(choices[ahead].tolist(), ahead)
                    self.executor.submit(trial, partial(found.__setitem__, ahead))
                    started += 1
                while missed[row] and row not in found and not self.stopped:
                    self.executor.wait()
                    if row not in found and self.on_evaluation:  # A study cuts a trial short.
                        self.check_clock()
                        if self.stopped:
                            raise SearchOver
                outcomes = {row: found.pop(row)} if row in found else {}
                started -= len(outcomes)
                self._charge(choices, row, row + 1, outcomes)
        finally:
            if started:
                self.executor.cancel()

    def _may_start(self, started: int) -> bool:
        has_room = self.count > 1 or not started or self.has_room(started)
        return has_room and not self.stopped

    def _charge(
        self, choices: Array, first: int, end: int, outcomes: dict[int, Outcome], past: bool = False
    ) -> None:
        """Charge the rows from `first` up to `end`. `outcomes` has those not looked up here."""
        book, out = self._ledger, self.out
        seconds = self.clock.read()
        if outcomes:
            outcomes = {row: each.measured(self._goal.names) for row, each in outcomes.items()}
        if watched := outcomes or self.on_evaluation:
            self._evaluator.enter(outcomes)
            logged = int(book.counts[ledger.LOGGED])
            whole_costs = out.cost.tolist()
        asked = choices
        if self._tiered:
            behind = self._trials_behind(first, end, outcomes)
            choices = _reached(asked, behind)
            self._enter_tiers(choices, behind)
        if past:
            book.free[:] = True
            out.cost[:] = 0
        elif self._carries_on and self._caching:
            self._discount(choices, first, end)
        choices = integers(choices)
        eventful = ledger.settle(
            choices, out, book, first, end, seconds, self._sign, self._caching, self._keep
        )
        news = self._history.note(book, logged, asked, outcomes, whole_costs) if watched else ()
        if past:
            book.free[:] = out.cached[:] = False  # Agents learn only from what is not cached.
            book.totals[:, ledger.STREAK] = 0
        if eventful:
            self._publish_stops()
            self._ledger = book.with_room()
        if watched and not past:
            self._announce(news, outcomes)
        if self.stopped:
            self.save()
        if self.on_progress and seconds >= self._next_tick:
            self._next_tick = seconds + _TICK_SECONDS
            self.on_progress(self.progress())

    def _trials_behind(
        self, first: int, end: int, outcomes: Mapping[int, Outcome]
    ) -> dict[int, Outcome]:
        """Return the real trial behind each of those rows, even if the cache answers."""
        behind = {}
        for row in () if self._evaluator.lookup else range(first, end):
            earlier = self._history.trials[row % self.count].by_key
            behind[row] = outcomes.get(row) or earlier.get(int(self.out.keys[row]), Outcome())
        return behind

    def _enter_tiers(self, choices: Array, behind: Mapping[int, Outcome]) -> None:
        if self._goal:
            self._evaluator.measure(choices, behind)
        self._ledger.tiers[:] = self._goal.tiers(self._goal.feasible(self.out.metrics), choices)

    def _discount(self, choices: Array, first: int, end: int) -> None:
        book, cost = self._ledger, self.out.cost
        levels = int(self._space.sizes[-1])
        for row, key in enumerate(book.misses[first:end].tolist(), first):
            if key != INVALID:
                payments = self._payments[row % self.count]
                price = payments.pay(key // levels, int(choices[row, -1]), float(cost[row]))
                book.free[row] = price is None
                cost[row] = price or 0.0

    def _announce(self, news: Sequence[Evaluation], outcomes: Mapping[int, Outcome]) -> None:
        gives_up = self.gives_up  # As it was for these results: a replay's last one changes it.
        if self.on_evaluation:
            for evaluation in news:
                self.on_evaluation(self._history.completed(evaluation))
        if self.on_trial:
            for evaluation in news:
                self.on_trial(evaluation, gives_up)
        for row, outcome in outcomes.items():
            if self.out.evaluated[row] and not self._evaluator.lookup:
                self._failures.note(outcome, gives_up)

    # What it leaves.

    def records(self) -> list[Record]:
        """Return a snapshot of each search. Only a record has test scores."""
        protocol = self._protocol | self._rules
        return self._history.records(self._ledger, self._name or "agent", self._seeds, protocol)

    def record(self) -> Record:
        """Return a snapshot of the one search of a single or shared environment."""
        if self.count > 1:
            raise ArgumentError(f"this environment runs {self.count} searches: call records()")
        return self.records()[0]

    def save(self) -> None:
        """Write the records to `out`, if that is set, and keep the model, if they are new."""
        self._saved |= self._save(list(range(self.count)))
        if self._keeps_model and self.has_model and not self._model_is_saved:
            folder = new_folder(self._evaluator.folders.made_root(), "model")
            self.save_model(folder)
            _log.warning(f"The best model is in {folder}")

    @property
    def _model_is_saved(self) -> bool:
        return self._saved_winner is self._history.trials[0].winner

    def _save(self, searches: list[int]) -> bool:
        if (
            not self._folder
            or self._saved
            or not self._ledger.totals[searches, ledger.PROPOSALS].any()
        ):
            return False
        records = self.records()
        save_records([records[search] for search in searches], self._folder)
        return True

    @property
    def has_model(self) -> bool:
        """Whether `save_model` has something to save."""
        winner = self._history.trials[0].winner
        if self.count > 1 or winner is None or not winner.outcome.model:
            return False
        task = self._evaluator.task
        return isinstance(task, TrainedTask) and type(task).save_model is not TrainedTask.save_model

    def save_model(self, folder: str | os.PathLike[str]) -> None:
        """Save the winner of the one search, with the weights that earned its score."""
        task = self._evaluator.task
        winner = self._history.trials[0].winner
        if not self.has_model or not winner or not isinstance(task, TrainedTask):
            raise ArgumentError(
                "there is no model to save: this search has trained none, or is many"
            )
        task.save_model(winner.choices, winner.outcome, Path(folder).expanduser())
        self._saved_winner = winner


def _reached(asked: Array, trials: Mapping[int, Outcome]) -> Array:
    """Return the rows with the fidelity that their trials came to."""
    reached = asked.copy() if trials else asked
    for row, outcome in trials.items():
        reached[row] = outcome.reached(asked[row].tolist())
    return reached
