"""The books of a batch of searches: how proposals are charged, counted and logged.

A batch has a search per row, or one search that all rows share, charged in row order.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym.episodes.evaluator import Outcomes
from nas_gym.goals import NO_TIER, Status
from nas_gym.kernels.jit import Array, hot_kernel
from nas_gym.search import cache
from nas_gym.search.cache import EMPTY, find
from nas_gym.space import INVALID

# Columns of `totals`, which has a row per search. `limits` bounds the first five. The first four
# are in the order of BUDGETS.
PROPOSALS, QUERIES, SPENT, SECONDS, STREAK = range(5)
CACHED = 5  # Entries in the cache: the queries, and the levels that were free.
BEST_TIER = 6  # The winner's.
BEST_GAIN = 7  # The winner's score, negated if the goal minimises.
BEGUN = 8  # The clock at the search's last restart.
STOP = 9
# Columns of `log`, which has a row per entry. The first four are the totals at that moment.
SEARCH, ROW, SCORE, STATUS = range(4, 8)
NEW = 8  # Whether the search had not seen this result.
WINNER = 9  # Whether it took the lead.
# Indices in `counts`.
LOGGED, MOST_CACHED, STOPPED = range(3)

STOP_REASONS = ("", "budget", "stuck")
RUNNING, BUDGET, STUCK = range(3)
KEEP = ("improvements", "evaluations", "proposals")
KEEP_IMPROVEMENTS, KEEP_EVALUATIONS, KEEP_PROPOSALS = range(3)
_SCORED, _OVER_LIMIT, _FAILED, _INVALID = map(int, Status)


class Ledger(NamedTuple):
    """The arrays that the kernels below work on."""

    table: Array  # The cache.
    totals: Array
    limits: Array
    log: Array
    log_choices: Array
    counts: Array
    # These have an entry per row of the batch.
    cache_keys: Array
    misses: Array  # The keys of the rows that must be evaluated.
    free: Array  # Whether a longer training has paid for this result.
    tiers: Array  # From the goal.

    @classmethod
    def new(cls, searches: int, length: int, limits: Array, cache_keys: Array) -> "Ledger":
        """Return empty books for architectures of `length` choices."""
        rows = len(cache_keys)
        ledger = cls(
            table=cache.new_table(searches),
            totals=np.zeros((searches, STOP + 1)),
            limits=limits,
            log=np.zeros((0, WINNER + 1)),
            log_choices=np.zeros((0, length), np.int16),
            counts=np.zeros(STOPPED + 1, np.int64),
            cache_keys=cache_keys,
            misses=np.zeros(rows, np.int64),
            free=np.zeros(rows, np.bool_),
            tiers=np.zeros(rows, np.int64),
        )
        ledger.totals[:, BEST_TIER] = NO_TIER
        return ledger.with_room()

    def with_room(self) -> "Ledger":
        """Return books that have room for another batch."""
        rows = len(self.misses)
        entries = int(self.counts[MOST_CACHED]) + rows // len(self.totals)
        ledger = self._replace(table=cache.with_room(self.table, entries))
        if self.counts[LOGGED] + rows <= len(self.log):
            return ledger
        extra = ((0, len(self.log) // 2 + rows), (0, 0))
        return ledger._replace(
            log=np.pad(self.log, extra), log_choices=np.pad(self.log_choices, extra)
        )

    def restart(self, searches: list[int], seconds: float) -> None:
        """Forget all about those searches."""
        self.table[searches] = EMPTY
        self.totals[searches] = 0
        self.totals[searches, BEST_TIER] = NO_TIER
        self.totals[searches, BEGUN] = seconds
        owners = self.log[: self.counts[LOGGED], SEARCH]
        kept = np.flatnonzero(~np.isin(owners, searches))
        self.log[: len(kept)] = self.log[kept]
        self.log_choices[: len(kept)] = self.log_choices[kept]
        self.counts[LOGGED] = len(kept)

    def skip_to(self, proposal: int) -> None:
        """Give every search's next proposal that number, and let the search run."""
        self.totals[:, PROPOSALS] = proposal - 1
        self.totals[:, STOP] = RUNNING

    def stopped(self) -> bool:
        """Say whether every search has stopped."""
        return bool(self.totals[:, STOP].all())

    def has_room(self, running: int) -> bool:
        """Say whether the first search can take a proposal, and count that many running trials."""
        left = (self.limits - self.totals[0, : STREAK + 1]).tolist()
        patient = not running or left[STREAK] > 1
        in_budget = running < min(left[PROPOSALS], left[QUERIES])
        return bool(in_budget and patient and self.totals[0, STOP] == RUNNING)

    def progress(self) -> float:
        """Return the share of the budget that is spent, averaged over the searches."""
        shares = (self.totals[:, :STREAK] / self.limits[:STREAK]).max(1).clip(0, 1)
        return float(np.where(self.totals[:, STOP] == RUNNING, shares, 1).mean())


@hot_kernel
def admit(keys: Array, ledger: Ledger, caching: bool) -> None:
    """Fill in `misses`. In a shared search, only the first of equal rows is one."""
    table = ledger.table
    cache_keys = ledger.cache_keys
    misses = ledger.misses
    shared = len(table) < len(keys)
    for row in range(len(keys)):
        misses[row] = keys[row]
        if keys[row] == INVALID or not caching:
            continue
        search = 0 if shared else row
        known = table[search, find(table, search, cache_keys[row]), 0] != EMPTY
        if shared and not known:
            for earlier in range(row):
                known |= misses[earlier] != INVALID and cache_keys[earlier] == cache_keys[row]
        if known:
            misses[row] = INVALID


@hot_kernel
def settle(
    choices: Array,
    out: Outcomes,
    ledger: Ledger,
    first: int,
    end: int,
    seconds: float,
    sign: int,
    caching: bool,
    keep: int,
) -> bool:
    """Charge the evaluated rows from `first` up to `end`, and fill in the scores of cache hits.

    A row that comes after its search has stopped ceases to count as evaluated. Returns whether a
    search stopped, or the table or the log may lack room for another call.
    """
    table, totals, limits, log, log_choices, counts, cache_keys, _, free, tiers = ledger
    keys, evaluated, cached, score, cost, _metrics = out
    shared = len(totals) < len(keys)
    stopped_before = counts[STOPPED]
    for row in range(first, end):
        search = 0 if shared else row
        cached[row] = False
        if not evaluated[row] or totals[search, STOP]:
            evaluated[row] = False
            continue
        total = totals[search]
        total[PROPOSALS] += 1
        total[STREAK] += 1
        total[SECONDS] = seconds - total[BEGUN]
        status = _INVALID
        new = False
        if keys[row] == INVALID:
            score[row] = 0.0
            cost[row] = 0.0
        else:
            slot = find(table, search, cache_keys[row])
            new = table[search, slot, 0] == EMPTY
            if new:
                table[search, slot, 0] = cache_keys[row]
                table[search, slot, 1] = np.float64(score[row]).view(np.int64)
                total[CACHED] += 1
                counts[MOST_CACHED] = max(counts[MOST_CACHED], int(total[CACHED]))
                cached[row] = free[row]
                if not free[row]:
                    total[QUERIES] += 1
                    total[STREAK] = 0
            elif caching:
                cached[row] = True
                score[row] = np.int64(table[search, slot, 1]).view(np.float64)
                cost[row] = 0.0
            total[SPENT] += cost[row]
            status = _OVER_LIMIT if tiers[row] == NO_TIER else _SCORED
            if math.isnan(score[row]):
                status = _FAILED

        # The head of `Goal.ranking`, kept up as results come.
        merit = (float(tiers[row]), sign * score[row])
        winner = status == _SCORED and merit > (total[BEST_TIER], total[BEST_GAIN])
        if winner:
            total[BEST_TIER], total[BEST_GAIN] = merit

        evaluation = new or (status != _INVALID and not caching)
        if winner or keep == KEEP_PROPOSALS or (keep == KEEP_EVALUATIONS and evaluation):
            entry = counts[LOGGED]
            counts[LOGGED] += 1
            for column in range(SECONDS + 1):
                log[entry, column] = total[column]
            log[entry, SEARCH] = search
            log[entry, ROW] = row
            log[entry, SCORE] = score[row]
            log[entry, STATUS] = status
            log[entry, NEW] = new
            log[entry, WINNER] = winner
            for c in range(choices.shape[1]):
                log_choices[entry, c] = choices[row, c]

        if total[STREAK] >= limits[STREAK]:
            total[STOP] = STUCK
        for column in range(SECONDS + 1):
            if total[column] >= limits[column]:
                total[STOP] = BUDGET
        counts[STOPPED] += total[STOP] > 0

    rows_per_search = len(keys) if shared else 1
    return bool(
        counts[STOPPED] > stopped_before
        or counts[LOGGED] + len(keys) > len(log)
        or 2 * (counts[MOST_CACHED] + rows_per_search) > table.shape[1]
    )
