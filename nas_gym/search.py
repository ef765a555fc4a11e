"""The state that outlives episodes: cache, budget, stuck counter and history."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from nas_gym import cache, checks, ledger
from nas_gym.episodes import Episodes
from nas_gym.errors import ArgumentError
from nas_gym.jit import Array, clock
from nas_gym.record import Record, save_records, writable_folder
from nas_gym.space import hash_encodings

MAX_COUNT = 10**15
_BUDGETS = {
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
            self._limits[_BUDGETS[name]] = 60 * limit if name == "minutes" else limit

    def set_record(
        self,
        out: str | os.PathLike[str] | None = None,
        name: str = "agent",
        keep: str = "evaluations",
    ) -> None:
        if self._name is not None:
            raise ArgumentError("env already has a RecordSearch wrapper; wrap a new environment")
        if not isinstance(name, str) or not name:
            checks.refuse("name", "a non-empty string", name)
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
        self._started: float | None = None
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

    def admit(self, choices: Array, keys: Array) -> Array:
        """The keys of the rows that need evaluating, and INVALID elsewhere."""
        if self._started is None:
            self._started = clock() - self._totals[:, ledger.SECONDS].max()
            self._seeds = self._seeds or self._episodes.seeds
        self._cache_keys = keys
        if self._rules["cache"] == "encoding":
            self._cache_keys = np.empty_like(keys)
            hash_encodings(choices, keys >= 0, self._cache_keys)
        state = (self._table, self._totals, self._limits)
        ledger.admit(keys, self._cache_keys, self._caching, *state, self._misses)
        return self._misses

    def settle(self, choices: Array, keys: Array, done: Array, score: Array, cost: Array) -> Array:
        """Charge the finished episodes. Returns those that came before their search stopped."""
        assert self._started is not None
        seconds = clock() - self._started
        if ledger.settle(
            *(choices, keys, self._cache_keys, done, score, cost),
            *(seconds, self._caching, self._keep),
            *(self._table, self._totals, self._limits, self._log, self._log_choices, self._status),
            *(self._counted, self.cached),
        ):
            self._publish_stops()
            if self.stopped:
                self.save()
            else:
                self._make_room()
        if self.on_progress and seconds >= self._next_tick:
            self._next_tick = seconds + _TICK_SECONDS
            self.on_progress(self._progress())
        return self._counted

    def _publish_stops(self) -> None:
        codes = self._totals[:, ledger.STOP].astype(int)
        self.active[:] = codes == 0
        self.reasons[:] = np.array(ledger.STOP_REASONS)[codes]
        self.any_stopped, self.stopped = bool(codes.any()), bool(codes.all())

    def _progress(self) -> float:
        """The share of the budget that is spent, averaged over the searches."""
        shares = self._totals[:, : ledger.STREAK] / self._limits[: ledger.STREAK]
        return float(np.where(self._totals[:, ledger.STOP] > 0, 1, shares.max(1)).mean())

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
            if (scores := task.test(choices[valid].astype(np.int64))) is not None:
                test[valid] = scores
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
                    "score": log[:, ledger.SCORE].copy(),
                    "test": test,
                    "choices": choices,
                },
            )
            records.append(record)
        return records

    def record(self) -> Record:
        """A snapshot of the one search of a single or shared environment."""
        if self.count > 1:
            raise ArgumentError(f"this environment runs {self.count} searches: call records()")
        return self.records()[0]

    def save(self) -> None:
        """Write the records to `out`, if that is set and there is anything new to write."""
        if self._out and not self._saved and self._totals[:, ledger.PROPOSALS].any():
            save_records(self.records(), self._out)
            self._saved = True

    def __getstate__(self) -> dict[str, Any]:
        # The clock's zero means nothing in another process; `admit` resumes from the totals.
        return self.__dict__ | {"_started": None, "on_progress": None}
