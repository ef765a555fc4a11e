"""The rules by which proposals are charged, counted and logged, over a batch of searches.

A batch has a search per row, or one search that all rows share, charged in row order.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym._core.evaluator import Outcomes
from nas_gym.kernels.jit import Array, hot_kernel
from nas_gym.search.cache import EMPTY, find
from nas_gym.space import INVALID

# Columns of `totals`, which has a row per search. `limits` bounds the first five.
# BEST is negated if the task minimises. BEGUN is the clock at a row's last restart.
PROPOSALS, QUERIES, SPENT, SECONDS, STREAK, BEST, BEGUN, STOP = range(8)
# Columns of `log`, which has a row per entry. The first four are the totals at that moment.
# A failed trial has the score NaN. NEW flags the first evaluation of an architecture.
SEARCH, ROW, SCORE, VALID, NEW = range(4, 9)
LOG_COLUMNS = 9
# Places in `status`.
LOGGED, MOST_QUERIES, STOPPED = range(3)

STOP_REASONS = ("", "budget", "stuck")
_BUDGET, _STUCK = 1, 2
KEEP = ("improvements", "evaluations", "proposals")
EVALUATIONS, _PROPOSALS = 1, 2


class Ledger(NamedTuple):
    table: Array  # The cache.
    totals: Array
    limits: Array
    log: Array
    log_choices: Array
    status: Array
    # Per row of the batch:
    cache_keys: Array
    misses: Array  # The keys of the rows that must be evaluated.
    free: Array  # Whether a longer training has paid for this result.


@hot_kernel
def admit(keys: Array, ledger: Ledger, caching: bool, rationed: bool) -> None:
    """Fill in `misses`. If `rationed`, a shared search admits no more than its queries left."""
    table, cache_keys, misses = ledger.table, ledger.cache_keys, ledger.misses
    shared = len(table) < len(keys)
    admitted = 0
    for row in range(len(keys)):
        misses[row] = keys[row]
        if keys[row] == INVALID or not caching:
            continue
        search = 0 if shared else row
        known = table[search, find(table, search, cache_keys[row]), 0] != EMPTY
        if shared and not known and rationed:
            for earlier in range(row):
                known |= misses[earlier] != INVALID and cache_keys[earlier] == cache_keys[row]
            if ledger.totals[0, QUERIES] + admitted >= ledger.limits[QUERIES]:
                known = True  # The budget will be spent before this row's turn.
            admitted += not known
        if known:
            misses[row] = INVALID


@hot_kernel
def settle(
    choices: Array,
    out: Outcomes,
    ledger: Ledger,
    seconds: float,
    sign: float,
    caching: bool,
    keep: int,
) -> bool:
    """Charge the evaluated rows, and fill in the scores of cache hits. A row that comes after its
    search has stopped ceases to count as evaluated.

    Returns whether a search stopped, or the table or the log may lack room for another call.
    """
    table, totals, limits, status = ledger.table, ledger.totals, ledger.limits, ledger.status
    keys, score, cost, cached, log = out.keys, out.score, out.cost, out.cached, ledger.log
    shared = len(totals) < len(keys)
    stopped_before = status[STOPPED]
    for row in range(len(keys)):
        search = 0 if shared else row
        cached[row] = False
        if not out.evaluated[row] or totals[search, STOP]:
            out.evaluated[row] = False
            continue
        total = totals[search]
        total[PROPOSALS] += 1
        total[STREAK] += 1
        total[SECONDS] = seconds - total[BEGUN]
        valid = keys[row] != INVALID
        improved = new = False
        if valid and ledger.free[row]:
            cached[row] = True
        elif valid:
            slot = find(table, search, ledger.cache_keys[row])
            new = table[search, slot, 0] == EMPTY
            if new:
                table[search, slot, 0] = ledger.cache_keys[row]
                table[search, slot, 1] = np.float64(score[row]).view(np.int64)
                total[QUERIES] += 1
                total[STREAK] = 0
                status[MOST_QUERIES] = max(status[MOST_QUERIES], int(total[QUERIES]))
            elif caching:
                cached[row] = True
                score[row] = np.int64(table[search, slot, 1]).view(np.float64)
                cost[row] = 0.0
            total[SPENT] += cost[row]
            improved = sign * score[row] > total[BEST]
            if improved:
                total[BEST] = sign * score[row]
        else:
            score[row] = cost[row] = 0.0

        if improved or keep == _PROPOSALS or (keep == EVALUATIONS and valid and not cached[row]):
            entry = status[LOGGED]
            status[LOGGED] += 1
            for column in range(SECONDS + 1):
                log[entry, column] = total[column]
            log[entry, SEARCH] = search
            log[entry, SCORE] = score[row]
            log[entry, VALID] = valid and not math.isnan(score[row])
            log[entry, ROW] = row
            log[entry, NEW] = new
            for c in range(choices.shape[1]):
                ledger.log_choices[entry, c] = choices[row, c]

        if total[STREAK] >= limits[STREAK]:
            total[STOP] = _STUCK
        for column in range(SECONDS + 1):
            if total[column] >= limits[column]:
                total[STOP] = _BUDGET
        status[STOPPED] += total[STOP] > 0

    rows_per_search = len(keys) if shared else 1
    return bool(
        status[STOPPED] > stopped_before
        or status[LOGGED] + len(keys) > len(log)
        or 2 * (status[MOST_QUERIES] + rows_per_search) > table.shape[1]
    )
