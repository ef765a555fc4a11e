"""The state that outlives episodes: cache, budget, stuck counter and history."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.episodes import Episodes
from nas_gym.errors import ArgumentError
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, clock
from nas_gym.outcome import Outcome
from nas_gym.search import cache, ledger
from nas_gym.search.about import about_task
from nas_gym.search.record import Evaluation, Record
from nas_gym.search.record_files import save_records, writable_folder
from nas_gym.space import hash_encodings
from nas_gym.task import LookupTask, TrainedTask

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


class Search:
    """One search per environment of a batch, or one that they all share.

    All the search wrappers around an environment configure the same object, their `search`.
    """

    def __init__(self, episodes: Episodes, shared: bool = False) -> None:
        self._episodes = episodes
        self._rows = len(episodes.every_row)
        self.count = 1 if shared else self._rows
        self.on_progress: Callable[[float], None] | None = None
        self.on_evaluation: Callable[[Evaluation], None] | None = None
        self._sign = -1.0 if episodes.task.minimise else 1.0
        self._rules: dict[str, Any] = {"cache": None, "patience": None, "budget": None}
        self._limits = np.full(ledger.STREAK + 1, math.inf)
        self._caching = False
        self._keep = 0
        self._name: str | None = None
        self._out: str | None = None
        self._clear()

    def _set_rule(self, wrapper: str, rule: str, value: object) -> None:
        if self._rules[rule] is not None:
            raise ArgumentError(f"env already has a {wrapper} wrapper; wrap a new environment")
        self._rules[rule] = value

    def set_cache(self, key: str = "architecture") -> None:
        checks.one_of("key", key, ("architecture", "encoding"))
        self._set_rule("CacheEvaluations", "cache", key)
        self._caching = True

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
        budget = budget or dict(self._episodes.task.default_budget)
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
        self._keep = ledger.KEEP.index(checks.one_of("keep", keep, ledger.KEEP))
        self._out = None if out is None else str(writable_folder(out))
        self._name = name

    def restart(self) -> None:
        """Begin a new search, with an empty cache and the whole budget."""
        self.save()
        self._clear()

    def _clear(self) -> None:
        rows = self._rows
        self.stopped = False  # Whether every search has stopped.
        self.any_stopped = False
        self.active = np.ones(rows, np.bool_)
        self.reasons = np.full(rows, "", "U6")
        self.cached = np.zeros(rows, np.bool_)
        self._counted = np.zeros(rows, np.bool_)
        self._misses = np.zeros(rows, np.int64)
        self._totals = np.zeros((self.count, ledger.STOP + 1))
        self._totals[:, ledger.BEST] = -math.inf
        self._status = np.zeros(ledger.STOPPED + 1, np.int64)
        self._table = cache.new_table(self.count)
        self._log = np.zeros((0, ledger.LOG_COLUMNS))
        self._log_choices = np.zeros((0, len(self._episodes.task.space.sizes)), np.int16)
        self._seeds: list[int] = []
        self._outcomes: dict[int, Outcome] = {}  # Of trials, by their entry in the log.
        self._chosen: dict[int, tuple[int, Outcome]] = {}  # By search: the entry, and its model.
        self._started: float | None = None
        self._held: float | None = None
        self._next_tick = 0.0
        self._saved = False
        self._make_room()

    def _make_room(self) -> None:
        logged, most_queries = self._status[[ledger.LOGGED, ledger.MOST_QUERIES]].tolist()
        self._table = cache.with_room(self._table, most_queries + self._rows // self.count)
        if logged + self._rows > len(self._log):
            extra = ((0, len(self._log) // 2 + self._rows), (0, 0))
            self._log, self._log_choices = (
                np.pad(self._log, extra),
                np.pad(self._log_choices, extra),
            )

    def seconds(self) -> float:
        """How long the search has run. Its clock starts when it is first read."""
        if self._started is None:
            self._started = clock() - self._totals[:, ledger.SECONDS].max()
            self.fix_seeds()
        return clock() - self._started if self._held is None else self._held

    def hold_clock(self, seconds: float | None) -> None:
        """Stop the clock at a time, to replay or simulate a search; with None, let it run on."""
        self._started, self._held = clock() - self.seconds(), seconds

    def fix_seeds(self) -> None:
        """Take the environment's present seeds as the search's. The first proposal does so too."""
        self._seeds = self._seeds or self._episodes.seeds

    def seed(self, row: int) -> int:
        """The seed that a row's search started with, whatever later resets passed."""
        return (self._seeds or self._episodes.seeds)[row % self.count]

    @property
    def queries(self) -> int:
        return int(self._totals[:, ledger.QUERIES].sum())

    @property
    def best(self) -> float | None:
        """The best validation score so far, of any search."""
        best = float(self._totals[:, ledger.BEST].max())
        return self._sign * best if best > -math.inf else None

    @property
    def has_model(self) -> bool:
        return self.count == 1 and any(chosen.model for _, chosen in self._chosen.values())

    def to_beat(self, row: int) -> float:
        return float(self._totals[row % self.count, ledger.BEST])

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

    def admit(self, choices: Array, keys: Array) -> Array:
        """The keys of the rows that need evaluating, and INVALID elsewhere."""
        if self._started is None:
            self.seconds()
        self._cache_keys = keys
        if self._rules["cache"] == "encoding":
            self._cache_keys = np.empty_like(keys)
            hash_encodings(choices, keys >= 0, self._cache_keys)
        state = (self._table, self._totals, self._limits)
        ledger.admit(keys, self._cache_keys, self._caching, *state, self._misses)
        return self._misses

    def settle(
        self,
        choices: Array,
        keys: Array,
        done: Array,
        score: Array,
        cost: Array,
        outcomes: dict[int, Outcome] | None,
    ) -> Array:
        """Charge the finished episodes. Returns those that came before their search stopped."""
        seconds, watched = self.seconds(), outcomes or self.on_evaluation
        first = int(self._status[ledger.LOGGED]) if watched else 0
        eventful = ledger.settle(
            *(choices, keys, self._cache_keys, done, score, cost),
            *(seconds, self._sign, self._caching, self._keep),
            *(self._table, self._totals, self._limits, self._log, self._log_choices, self._status),
            *(self._counted, self.cached),
        )
        if watched:
            for entry in range(first, self._status[ledger.LOGGED]):
                self._note(entry, outcomes or {}, cost)
        if eventful:
            self._publish_stops()
            if self.stopped:
                self.save()
            else:
                self._make_room()
        if self.on_progress and seconds >= self._next_tick:
            self._next_tick = seconds + _TICK_SECONDS
            self.on_progress(self.progress())
        return self._counted

    def _note(self, entry: int, outcomes: dict[int, Outcome], cost: Array) -> None:
        line = self._log[entry].tolist()
        search, row = int(line[ledger.SEARCH]), int(line[ledger.ROW])
        outcome = outcomes.get(row) or Outcome(line[ledger.SCORE], float(cost[row]))
        if row in outcomes and isinstance(self._episodes.task, TrainedTask):
            self._outcomes[entry] = replace(outcome, model=None)
            chosen = self._chosen.get(search)
            if self._sign * outcome.score > (self._sign * chosen[1].score if chosen else -math.inf):
                self._chosen[search] = entry, outcome
            else:
                outcome = self._outcomes[entry]
        if self.on_evaluation and line[ledger.NEW]:
            proposals, queries, spent, seconds = line[: ledger.SECONDS + 1]
            choices = self._log_choices[entry].tolist()
            self.on_evaluation(
                Evaluation(int(proposals), int(queries), spent, seconds, choices, outcome)
            )

    def _publish_stops(self) -> None:
        codes = self._totals[:, ledger.STOP].astype(int)
        self.active[:] = codes == 0
        self.reasons[:] = np.array(ledger.STOP_REASONS)[codes]
        self.any_stopped, self.stopped = bool(codes.any()), bool(codes.all())

    def progress(self) -> float:
        """The share of the budget that is spent, averaged over the searches."""
        shares = self._totals[:, : ledger.STREAK] / self._limits[: ledger.STREAK]
        return float(np.where(self._totals[:, ledger.STOP] > 0, 1, shares.max(1).clip(0, 1)).mean())

    def records(self) -> list[Record]:
        """A snapshot of each search. Only here are test scores read."""
        task, logged = self._episodes.task, self._status[ledger.LOGGED]
        owner = self._log[:logged, ledger.SEARCH].astype(int)
        order = np.argsort(owner, kind="stable")
        entries = np.split(order, np.cumsum(np.bincount(owner, minlength=self.count))[:-1])
        protocol, optimum = {**self._episodes.protocol, **self._rules}, task.optimum
        records = []
        for search, (total, rows) in enumerate(zip(self._totals, entries, strict=True)):
            log, choices = self._log[rows], self._log_choices[rows]
            valid = log[:, ledger.VALID] > 0
            test = np.full(len(rows), math.nan)
            outcomes: dict[int, Outcome] = {}
            if isinstance(task, TrainedTask):
                outcomes = {k: self._outcomes[e] for k, e in enumerate(rows) if e in self._outcomes}
                if search in self._chosen:
                    entry, chosen = self._chosen[search]
                    place = int(rows.searchsorted(entry))
                    outcomes[place] = task.tested(choices[place].tolist(), chosen)
                test[list(outcomes)] = [outcome.test for outcome in outcomes.values()]
            elif isinstance(task, LookupTask):
                found = task.test(choices[valid].astype(np.int64))
                test[valid] = math.nan if found is None else found
            record = Record(
                agent=self._name or "agent",
                settings={},
                seed=self._seeds[search] if self._seeds else None,
                protocol=protocol,
                optimum=optimum,
                stop=ledger.STOP_REASONS[int(total[ledger.STOP])],
                proposals=int(total[ledger.PROPOSALS]),
                queries=int(total[ledger.QUERIES]),
                cost=float(total[ledger.SPENT]),
                seconds=float(total[ledger.SECONDS]),
                history={
                    "proposals": log[:, ledger.PROPOSALS].astype(np.int64),
                    "queries": log[:, ledger.QUERIES].astype(np.int64),
                    "cost": log[:, ledger.SPENT].copy(),
                    "seconds": log[:, ledger.SECONDS].copy(),
                    "valid": valid,
                    "score": np.nan_to_num(log[:, ledger.SCORE], nan=task.floor),
                    "test": test,
                    "choices": choices,
                },
                trials={int(log[k, ledger.PROPOSALS]): o.notes() for k, o in outcomes.items()},
                about=about_task(task, Goal())[0],
            )
            records.append(record)
        return records

    def record(self) -> Record:
        """A snapshot of the one search of a single or shared environment."""
        if self.count > 1:
            raise ArgumentError(f"this environment runs {self.count} searches: call records()")
        return self.records()[0]

    def save_model(self, folder: str | os.PathLike[str]) -> None:
        """Save the chosen model of the one search, with the weights that earned its score."""
        task = self._episodes.task
        if not self.has_model or not isinstance(task, TrainedTask):
            raise ArgumentError("there is no model to save: it takes one search that trained one")
        entry, chosen = self._chosen[0]
        task.save_model(self._log_choices[entry].tolist(), chosen, Path(folder).expanduser())

    def save(self) -> None:
        """Write the records to `out`, if that is set and there is anything new to write."""
        if self._out and not self._saved and self._totals[:, ledger.PROPOSALS].any():
            save_records(self.records(), self._out)
            self._saved = True

    def __getstate__(self) -> dict[str, Any]:
        # The clock's zero means nothing in another process; `admit` resumes from the totals.
        return self.__dict__ | {"_started": None, "on_progress": None, "on_evaluation": None}
