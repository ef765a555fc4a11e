"""A user's table of results, read into architectures and their runs."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_gym.data.columns import Table
from nas_gym.kernels.jit import Array
from nas_gym.listed import Runs
from nas_gym.ranges import MAX_VALUES
from nas_gym.space import hashes_of
from nas_gym.tables import exports, headers, scores
from nas_gym.tables.cells import Cells
from nas_gym.tables.curves import at_every_level
from nas_gym.tables.headers import Role
from nas_gym.tables.roles import SPARSEST, Roles, TableArguments
from nas_gym.tables.statuses import Ending, ending_of

_log = logging.getLogger(__name__)
MAX_SAMPLED = 2**15 - 1  # The values of a choice under match="nearest". Records hold 16 bits.
MAX_POINTS = 20_000_000  # Runs times levels of fidelity.


class Reading(NamedTuple):
    """All that a task takes from a table."""

    named: Mapping[str, str]  # The column of each argument, as the file spells it.
    choices: dict[str, list[Any]]
    encodings: Array  # A row for each architecture.
    runs: Runs
    levels: list[float] | None
    minimise: bool
    left_out: int  # Rows.
    trained: Sequence[str] = ()  # The metrics whose names say that they come from training.


def architectures(
    cells: Cells, names: Sequence[str], rows: Array, every_dataset: bool
) -> tuple[dict[str, list[Any]], Array, Array]:
    """Return the values of each choice, the architectures' encodings, and each row's architecture.

    With `every_dataset`, the values are those of the whole table, so that data sets share a space.
    """
    choices = {}
    columns = []
    for name in names:
        choices[name], indices = cells.categories(name, slice(None) if every_dataset else rows)
        columns.append(indices[rows] if every_dataset else indices)
    encodings = np.stack(columns, 1, dtype=np.int64)
    # Numbered in the order of their hashes, so that the order of the rows changes nothing.
    _, first, owners = np.unique(hashes_of(encodings), return_index=True, return_inverse=True)
    return choices, encodings[first], owners


def results(
    cells: Cells, named: Mapping[str, str], metrics: Sequence[str], rows: Array, owners: Array
) -> Runs:
    """Return what those rows measured."""
    cost = np.ones(len(rows))
    if priced := named.get("cost") or named.get("fidelity"):
        cost = cells.numbers(priced, rows, durations="cost" in named)
    test = cells.numbers(named["test"], rows) if "test" in named else None
    measured = [cells.numbers(name, rows, durations=True) for name in metrics]
    return Runs(owners, cells.numbers(named["score"], rows), cost, test, measured)


def level_values(levels: Array) -> list[float]:
    return [int(level) if level.is_integer() else level for level in levels.tolist()]


def _repeats(curves: Array, levels: Array) -> tuple[Array, Array]:
    """Number the repeated runs that no column tells apart. Return each row's number, and whether
    the file shows it, by listing one run after another from the same first level.

    Where it does not, the k-th row at a level is taken for the k-th run's.
    """
    indices = np.arange(len(curves))

    def latest(mask: Array) -> Array:
        return np.maximum.accumulate(np.where(mask, indices, 0))

    order = np.argsort(curves, kind="stable")
    is_first = np.r_[True, np.diff(curves[order]) != 0]
    starts = is_first | np.r_[True, np.diff(levels[order]) <= 0]
    starts_elsewhere = starts & (levels[order] != levels[order][latest(is_first)])
    is_sure = ~np.isin(curves, curves[order][starts_elsewhere])
    in_file = np.empty_like(indices)
    in_file[order] = np.cumsum(starts) - np.cumsum(starts)[latest(is_first)]

    order = np.lexsort((levels, curves))
    is_new = np.r_[True, (np.diff(curves[order]) != 0) | (np.diff(levels[order]) != 0)]
    at_level = np.empty_like(indices)
    at_level[order] = indices - latest(is_new)
    return np.where(is_sure, in_file, at_level), is_sure


class Sweep:
    """The runs of a table. A run is a row, or with `fidelity` the rows of one curve.

    Only a run that finished has a full result. One that diverged or failed makes its architecture's
    result a failed one, whatever its other runs scored. One that was stopped says nothing past its
    last point.
    """

    def __init__(self, table: Table, arguments: TableArguments) -> None:
        self._arguments = arguments
        self._roles = roles = Roles(table, arguments)
        told = arguments.minimise
        self._minimise = scores.direction(roles) if told is None else told
        scores.refuse_opposite_test(roles, self._minimise)
        scores.refuse_test_metrics(roles)
        self._cells = roles.cells
        self._named = roles.named
        self._left_out = Counter[str]()  # Rows, by the reason.
        self._rows = self._without_empty_rows(roles.rows)
        # For each of the rows its run, and for each run its last row.
        self._run = np.arange(len(self._rows))
        self._last = self._rows
        if "fidelity" in roles.named:
            self._find_curves()
        self._reasons = np.full(len(self._last), "", object)  # Why a run has not finished.
        self._endings = self._find_endings()
        counted = self._last[self._endings == Ending.FINISHED]
        unscored = np.isnan(self._cells.numbers(roles.named["score"], counted))
        roles.refuse_unread_statuses(counted[~unscored])

    def _say(self, text: str) -> None:
        _log.warning(f"{self._roles.table.source}: {text}")

    def _without_empty_rows(self, rows: Array) -> Array:
        if name := self._named.get("fidelity"):
            blank = np.isnan(self._cells.numbers(name, rows))
            if blank.all():
                raise self._roles.table.complain(name, int(rows[0]), "is not a number")
            self._left_out[f"with no {name!r}"] = int(blank.sum())
            rows = rows[~blank]
        if np.isnan(self._cells.numbers(self._named["score"], rows)).all():
            fault = "is not a number, and no row has a result"
            raise self._roles.table.complain(self._named["score"], int(rows[0]), fault)
        empty = self._roles.empty_rows(self._roles.choices)[rows]
        self._left_out["that have no choices, or are parents of runs"] = int(empty.sum())
        return rows[~empty]

    def _find_curves(self) -> None:
        roles = self._roles
        rows = self._rows
        levels = self._cells.numbers(self._named["fidelity"], rows)
        curves = roles.grid.keys([*roles.choices, *roles.run_columns()])[rows]
        repeat, is_sure = _repeats(curves, levels)
        self._run = np.unique(hashes_of(np.stack([curves, repeat], 1)), return_inverse=True)[1]

        by_run = np.lexsort((levels, self._run))
        ends = by_run[np.r_[np.diff(self._run[by_run]) != 0, True]]
        self._last = rows[ends]
        lengths = np.unique(np.stack([curves[ends], levels[ends].view(np.int64)], 1), axis=0)
        uneven = np.isin(curves[ends], lengths[1:, 0][np.diff(lengths[:, 0]) == 0])
        uneven &= ~is_sure[ends]
        if uneven.any() and roles.tool is not exports.SCIKIT_LEARN:
            row = int(self._last[uneven & (repeat[ends] > 0)][0])
            raise roles.table.complain(
                self._named["fidelity"],
                row,
                "comes twice in one curve: remove a row, or if they are repeated runs of unequal "
                "length, add a column 'run' that tells them apart",
            )

    def _find_endings(self) -> Array:
        """Return how each run ended, which is never UNSAID."""
        endings = self._statuses()
        short = self._short_runs()
        told = self._arguments.short_curves
        if self._roles.tool is exports.SCIKIT_LEARN:  # A halving search drops the others.
            endings[short] = Ending.STOPPED
        elif told == "failed":
            endings[short & (endings <= Ending.FINISHED)] = Ending.FAILED
        elif told is None and (unsaid := short & (endings == Ending.UNSAID)).any():
            raise self._roles.error(
                f"{unsaid.sum():,} of {len(short):,} runs end before the longest. Set "
                "short_curves=finished if their last point is their full result, or "
                "short_curves=failed if they were cut off"
            )
        endings[endings == Ending.UNSAID] = Ending.FINISHED
        self._reasons[short & (self._reasons == "")] = "of runs that end early"

        # A failure that was run again, and then finished, was not the architecture's. Tools try
        # again by themselves, but in a table of the user's own only a seed can show it.
        seeds = self._roles.having(Role.SEED)
        failed = endings == Ending.FAILED
        if failed.any() and (seeds or self._roles.tool):
            attempts = self._roles.grid.keys([*self._roles.choices, *seeds])[self._last]
            repaired = np.isin(attempts, attempts[endings == Ending.FINISHED])
            endings[failed & repaired] = Ending.STOPPED
        return endings

    def _statuses(self) -> Array:
        """Return what the status of each run's last row says."""
        endings = np.full(len(self._last), Ending.UNSAID)
        for name in self._roles.having(Role.STATUS):
            texts, codes = self._roles.table.columns[name].distinct(self._last)
            if not "".join(texts).strip():
                continue
            meanings = [ending_of(name, text, self._arguments.finished) for text in texts]
            if min(meanings) > Ending.FINISHED:
                raise self._roles.error(
                    f"no run's {name!r} is known to mean that it finished. Set finished to those "
                    f"that do, out of {', '.join(repr(t or 'blank') for t in sorted(texts)[:20])}. "
                    "If it is no status, name it in ignore"
                )
            said = np.array(meanings)[codes]
            reasons = np.array(
                [f"with {name} {text.strip()[:40] or 'blank'}" for text in texts], object
            )
            self._reasons[said > Ending.FINISHED] = reasons[codes][said > Ending.FINISHED]
            endings = np.maximum(endings, said)
        return endings

    def _short_runs(self) -> Array:
        """Return a mask of the runs that end before the longest, though they did not diverge there,
        and no choice says that they were to."""
        name = self._named.get("fidelity") or next(iter(self._roles.lengths()), None)
        if name is None:
            return np.zeros(len(self._last), bool)
        lengths = self._cells.numbers(name, self._last)
        short: Array = lengths < np.fmax.reduce(lengths)
        short &= ~np.isnan(self._cells.numbers(self._named["score"], self._last))
        for choice in filter(headers.names_a_length, self._roles.choices):
            values, codes = self._cells.meanings(choice, self._last)
            planned = np.array([math.nan if isinstance(v, str) else v for v in values])[codes]
            least_left = np.fmin.reduce(planned - lengths)
            if least_left in (0, 1):  # Epochs may be counted from 0.
                short &= planned - lengths != least_left
        return short

    def reading(self) -> Reading:
        roles = self._roles
        rows = self._rows if self._arguments.curves else self._full_results()
        every_dataset = "dataset_column" in self._named
        choices, encodings, owners = architectures(self._cells, roles.choices, rows, every_dataset)
        self._check_choices(choices, len(encodings))
        runs = results(self._cells, self._named, roles.metrics, rows, owners)
        self._check_costs(rows, runs)
        levels = None
        if self._arguments.curves:
            runs, levels = self._at_every_level(runs)
        elif (failed := self._last[self._endings == Ending.FAILED]).size:
            keys = roles.grid.keys(roles.choices)
            runs.score[np.isin(keys[rows], keys[failed])] = math.nan
        self._spread_failures(runs, len(levels or [0]))
        if left_out := self._left_out.total():
            why = ", ".join(f"{count:,} {reason}" for reason, count in (+self._left_out).items())
            self._say(f"left out {left_out:,} of {len(roles.rows):,} rows: {why}")
        trained = list(filter(headers.names_a_score, self._arguments.metrics))
        return Reading(
            roles.named, choices, encodings, runs, levels, self._minimise, left_out, trained
        )

    def _full_results(self) -> Array:
        """Return the last row of each run that finished."""
        finished = self._endings == Ending.FINISHED
        self._left_out.update(self._reasons[self._run[~finished[self._run]]].tolist())
        if not finished.any():
            raise self._roles.error(f"no run finished: {', '.join(+self._left_out)}")
        rows: Array = self._last[finished]
        return rows

    def _check_choices(self, choices: Mapping[str, Sequence[Any]], count: int) -> None:
        roles = self._roles
        nearest = self._arguments.nearest
        limit = MAX_SAMPLED if nearest else MAX_VALUES
        for name, values in choices.items():
            if len(values) > limit:
                more = "" if nearest else f", or {MAX_SAMPLED:,} with match=nearest"
                raise roles.error(
                    f"{name!r} has {len(values):,} values; a choice's limit is {limit:,}{more}"
                )
            # A tool writes one value one way.
            if not roles.marked and (pair := self._cells.lookalikes(values)):
                raise roles.error(
                    f"{name!r} has both {pair[0]!r} and {pair[1]!r}: spell them alike if they are "
                    "one value, and otherwise rename one"
                )
        unused = len(roles.table.columns) - len({*choices, *self._named.values(), *roles.metrics})
        if self._arguments.choices is None and (unused or nearest):
            self._say(f"the choices are {', '.join(choices)} (set choices to change them)")
        if not nearest and count / math.prod(map(len, choices.values())) < SPARSEST:
            self._say(
                f"only {count:,} combinations have a row, and the rest are invalid. With "
                "match=nearest, the nearest row answers those"
            )

    def _check_costs(self, rows: Array, runs: Runs) -> None:
        name = self._named.get("cost") or self._named.get("fidelity", "")
        for wrong, fault in (
            (np.isnan(runs.cost) & ~np.isnan(runs.score), "is not a number"),
            (runs.cost < 0, "is a negative cost"),
        ):
            if wrong.any():
                raise self._roles.table.complain(name, int(rows[wrong.argmax()]), fault)

    def _at_every_level(self, points: Runs) -> tuple[Runs, list[float]]:
        """Give each run a result at every level: its latest point, or before that its first."""
        name = self._named["fidelity"]
        levels, indices = np.unique(self._cells.numbers(name, self._rows), return_inverse=True)
        shape = (len(self._last), len(levels))
        if len(levels) > MAX_VALUES or math.prod(shape) > MAX_POINTS:
            raise self._roles.error(
                f"it has {len(levels):,} levels of {name!r}, and {math.prod(shape):,} points in "
                f"all curves; the limits are {MAX_VALUES:,} and {MAX_POINTS:,}"
            )
        order = np.lexsort((indices, self._run))
        steps = np.diff(points.cost[order])[np.diff(self._run[order]) == 0]
        if np.isfinite(steps).any() and 4 * (steps < 0).sum() >= (steps > 0).sum():
            raise self._roles.error(
                f"{self._named['cost']!r} does not grow with {name!r}. cost must be the total up "
                "to that fidelity; without cost, the fidelity is the cost"
            )
        return at_every_level(points, self._run, indices, self._endings), level_values(levels)

    def _spread_failures(self, runs: Runs, levels: int) -> None:
        """Where one run has no score, take away those of the others: they were only lucky."""
        failed = np.bincount(runs.keys, np.isnan(runs.score)) > 0
        runs.score[failed[runs.keys]] = math.nan
        in_full = failed[levels - 1 :: levels]
        if in_full.all():
            raise self._roles.error(
                f"every architecture has a run that ends with no finite {self._named['score']!r}, "
                "or failed: give those runs a score, or remove them"
            )
        if in_full.any():
            self._say(
                f"{in_full.sum():,} of {len(in_full):,} architectures are failed results, since a "
                "run of each diverged or did not finish"
            )
