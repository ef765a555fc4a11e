"""A user's table of results, read into choices and runs."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym._core import checks
from nas_gym._core.choices import MAX_CHOICES
from nas_gym._core.ranges import MAX_VALUES
from nas_gym.data import exports
from nas_gym.data.cells import Cells, LegacyCells
from nas_gym.data.columns import UNNAMED, Table
from nas_gym.errors import ArgumentError, DataError
from nas_gym.kernels.jit import Array
from nas_gym.space import hashes_of
from nas_gym.tasks.listed import Runs

_log = logging.getLogger(__name__)
SPARSEST = 0.1  # The least share of all combinations that a table may list, unless told to.
MAX_SAMPLED = 2**15 - 1  # The values of a choice under match="nearest". Records hold 16 bits.
MAX_POINTS = 20_000_000  # Architectures times levels of fidelity.
_IDS = {"id", "index", "trial", "config", "run", "number", "unnamed: 0", f"{UNNAMED}1"}
_ITERATIONS = "training_iteration"
Names = str | Sequence[str] | None


def column_names(argument: str, given: Names) -> tuple[str, ...]:
    if given is not None and not isinstance(given, str | Sequence):
        checks.refuse(argument, "a list of column names", given)
    listed = given.split(",") if isinstance(given, str) else given or ()
    return tuple(checks.text(f"each of {argument}", name).strip() for name in listed)


class Sweep:
    """A table whose columns have roles. Whatever it leaves out or decides, it says."""

    def __init__(
        self,
        table: Table,
        wanted: Mapping[str, str],
        metrics: Sequence[str],
        choices: Names,
        decimal: str | None,
        legacy: bool,
    ) -> None:
        self.table = table
        self.left_out = 0
        self._legacy = legacy
        self._earlier_points = np.zeros(0, int)  # Rows below the one fidelity that is read.
        self.named = named = {role: table.name(name, role) for role, name in wanted.items()}
        self._metrics = [table.name(name, "metrics") for name in metrics]
        if named.get("test") in self._metrics or "score" in metrics:
            raise ArgumentError("metrics must not name the test column, nor one called 'score'")
        if named["score"] == named.get("test"):
            self._say("score and test are one column, so test is not held out")
        measured = [name for role, name in named.items() if role != "dataset_column"]
        self._cells = (LegacyCells if legacy else Cells)(table, measured + self._metrics, decimal)

        self._told = choices is not None
        self._choices = [table.name(name, "choices") for name in column_names("choices", choices)]
        if len({*self._choices, *named.values()}) < len(self._choices) + len(set(named.values())):
            raise ArgumentError(f"choices must name each column once, and not {' or '.join(named)}")
        free = [name for name in table.columns if name not in (*named.values(), *self._choices)]
        self._states = None if legacy else exports.states(table, free)
        self._tool = None if legacy else exports.tool_of(table.columns)
        self._marked = bool(self._tool and self._tool.prefix)
        self._sure = self._told or self._marked  # Of which columns are choices.
        if not self._told:
            taken = [] if self._marked else [*self._metrics, self._states and self._states[0]]
            self._choices = exports.candidates(self._tool, (k for k in free if k not in taken))
        if "fidelity" in named and self._marked and not self._told:
            # A halving search also lists its resource among the parameters.
            self._choices = [k for k in self._choices if not self._same(k, named["fidelity"])]
        if self._marked and "n_resources" in free and "fidelity" not in named:
            raise DataError(
                f"{table.source} is of a halving search, whose rows had different amounts of "
                "training: set fidelity=n_resources"
            )

    def _same(self, a: str, b: str) -> bool:
        (first, places), (second, others) = map(self._cells.categories, (a, b))
        return first == second and np.array_equal(places, others)

    def _cut_short(self, rows: Array) -> Array:
        """Flag the trials of Ray Tune that had fewer iterations than the longest.

        If a choice is the number that each trial had, none was cut short.
        """
        if _ITERATIONS not in self.table.columns or not self._marked or not len(rows):
            return np.zeros(len(rows), np.bool_)
        iterations = self._cells.numbers(_ITERATIONS, rows)
        for name in self._choices:
            values, places = self._cells.categories(name, rows)
            if all(values[k] == count for k, count in zip(places, iterations, strict=True)):
                return np.zeros(len(rows), np.bool_)
        short: Array = iterations < np.fmax.reduce(iterations)
        return short

    def _say(self, text: str) -> None:
        _log.warning(f"{self.table.source}: {text}")

    def rows(self, dataset: object, curves: bool) -> tuple[Array, Array]:
        """The rows of the task, and those that give the choices their values."""
        cells, named = self._cells, self.named
        rows = everywhere = np.arange(len(self.table.lines))
        if "dataset_column" in named:
            texts, codes = self.table.columns[named["dataset_column"]].distinct()
            texts = list(map(str.strip, texts))
            wanted = None if dataset is None else str(dataset)
            if wanted not in texts:
                checks.one_of("dataset", wanted, sorted(set(texts))[:100])
            rows = rows[(np.array(texts) == wanted)[codes]]

        given, reasons = rows, Counter[str]()
        if "fidelity" in named:  # A run that was stopped still has the start of its curve.
            level = cells.numbers(named["fidelity"], rows)
            reasons[f"with no {named['fidelity']!r}"] = int(np.isnan(level).sum())
            kept = ~np.isnan(level) if curves else level == np.fmax.reduce(level)
            self._earlier_points = rows[~kept & ~np.isnan(level)]
            rows = rows[kept]
        elif self._states:
            name, texts, codes = self._states
            reasons.update(f"with {name} {texts[k]}" for k in codes[rows].tolist() if k >= 0)
            rows = rows[codes[rows] < 0]
        if "fidelity" not in named and not self._legacy:
            short = self._cut_short(rows)
            reasons[f"with a lower {_ITERATIONS} than the others"] = int(short.sum())
            rows = rows[~short]
        scored = ~np.isnan(cells.numbers(named["score"], rows))
        if not scored.any():
            fault = "is not a number" if len(rows) else "is of a row that is left out"
            row = int(rows[0] if len(rows) else given[0])
            raise self.table.complain(named["score"], row, f"{fault}, and no row has a result")
        if not curves:
            reasons["with no finite score"] = int((~scored).sum())
            rows = rows[scored]
        if left_out := reasons.total():
            self.left_out, why = left_out, ", ".join(f"{n:,} {k}" for k, n in (+reasons).items())
            self._say(f"left out {left_out:,} of {len(given):,} rows: {why}")
        return rows, everywhere if "dataset_column" in named else rows

    def encodings(
        self, rows: Array, everywhere: Array, nearest: bool
    ) -> tuple[dict[str, list[Any]], Array]:
        """The values of each choice, and the rows as places among them."""
        if not 1 <= len(self._choices) <= MAX_CHOICES:
            raise DataError(
                f"{self.table.source} has {len(self._choices)} columns of choices, not 1 to "
                f"{MAX_CHOICES}"
            )
        listed, columns = {}, {}
        for name in self._choices:
            listed[name], places = self._cells.categories(name, everywhere)
            columns[name] = places if rows is everywhere else places[rows]
        sizes = {name: len(values) for name, values in listed.items()}
        if not self._legacy:
            self._review(sizes, columns, nearest)
        if len(self._earlier_points):
            self._count_unfinished(rows, list(columns))
        limit = MAX_SAMPLED if nearest else MAX_VALUES
        for name in columns:
            if sizes[name] > limit:
                more = "" if nearest else f", or {MAX_SAMPLED:,} with match=nearest"
                raise DataError(
                    f"{self.table.source}: {name!r} has {sizes[name]:,} values; the limit for a "
                    f"choice is {limit:,}{more}"
                )
        return {name: listed[name] for name in columns}, _stacked(columns, list(columns))

    def _count_unfinished(self, rows: Array, choices: list[str]) -> None:
        """Say how many architectures have no row at the one fidelity that is read."""
        both = np.concatenate([rows, self._earlier_points])
        columns = {name: self._cells.categories(name, both)[1] for name in choices}
        hashes = hashes_of(_stacked(columns, choices))
        total = len(np.unique(hashes))
        if unfinished := total - len(np.unique(hashes[: len(rows)])):
            name = self.named["fidelity"]
            self._say(
                f"left out {unfinished:,} of {total:,} architectures, which have no result at "
                f"{name} {self._cells.numbers(name, rows[:1])[0]:g}"
            )

    def _review(self, sizes: dict[str, int], columns: dict[str, Array], nearest: bool) -> None:
        """Drop a column of ids, and refuse if others may not be choices."""

        def settings(names: list[str]) -> int:
            hashes = np.sort(hashes_of(_stacked(columns, names))) if names else [0]
            return 1 + int(np.count_nonzero(np.diff(hashes)))

        def density(names: list[str], count: int) -> float:
            return count / math.prod(sizes[name] for name in names)

        names, rows = list(columns), len(next(iter(columns.values())))
        count, sure = settings(names), self._sure
        for name in () if sure else [k for k in names if k.lower() in _IDS and sizes[k] >= count]:
            others = [other for other in names if other != name]
            if others and (name.startswith(UNNAMED) or settings(others) == count):
                del columns[name]
                names, count = others, settings(others)
        share, an_id = density(names, count), any(sizes[name] == rows > 4 for name in names)
        if self._tool and not sure:
            doubtful = share < 1 or nearest
        else:
            doubtful = not sure and not nearest and share < (0.51 if an_id else SPARSEST)
        if doubtful:
            # Advice is given only if it leaves a nearly whole grid that tells the rows apart.
            few = [name for name in names if 2 * sizes[name] <= count]
            grid = few != names and min(density(few, n := settings(few)), n / count) >= 0.9
            raise DataError(
                f"{self.table.source}: some of these columns may be ids or metrics: "
                + ", ".join(f"{name!r} ({sizes[name]:,} values)" for name in names[:60])
                + "\nSet choices to the columns that were searched"
                + (f": choices={','.join(few)} is a grid." if grid else ".")
                + (
                    ""
                    if grid or nearest
                    else " If their values were sampled, set match=nearest too."
                )
            )
        if not self._told and (self._tool or nearest or len(names) < len(sizes)):
            why = (
                f"as {self._tool.name} marks them"
                if self._tool and sure
                else "set choices to change them"
            )
            self._say(f"the choices are {', '.join(names)} ({why})")
        if share < SPARSEST and not nearest:
            self._say(
                f"only {count:,} combinations have a row, and the rest are invalid. With "
                "match=nearest, the nearest row answers those"
            )

    def runs(self, rows: Array, owners: Array) -> Runs:
        cells, named = self._cells, self.named
        score, cost = cells.numbers(named["score"], rows), np.ones(len(rows))
        if priced := named.get("cost") or named.get("fidelity"):
            cost = cells.numbers(priced, rows, durations="cost" in named)
            for wrong, fault in (
                (np.isnan(cost) & ~np.isnan(score), "is not a number"),
                (cost < 0, "is a negative cost"),
            ):
                if wrong.any():
                    raise self.table.complain(priced, int(rows[wrong.argmax()]), fault)
        test = cells.numbers(named["test"], rows) if "test" in named else None
        metrics = [cells.numbers(name, rows, durations=True) for name in self._metrics]
        return Runs(owners, score, cost, test, metrics)

    def cost_unit(self, rows: Array) -> str | None:
        if "cost" not in self.named:
            return self.named.get("fidelity")
        (text,), _ = self.table.columns[self.named["cost"]].distinct(rows[:1])
        return "seconds" if ":" in text or text.strip()[-1:].isalpha() else None

    def curves(self, rows: Array, runs: Runs) -> tuple[Runs, list[float]]:
        """A result for every architecture at every level. A point with no row is a failed one."""
        name, source = self.named["fidelity"], self.table.source
        levels, places = np.unique(self._cells.numbers(name, rows), return_inverse=True)
        points = (int(runs.keys.max()) + 1) * len(levels)
        if len(levels) > 2 and points > 0.9 * len(rows) * len(levels) and not self._sure:
            raise DataError(
                f"{source}: nearly every row is a curve of its own, so a column that changes with "
                f"{name!r} may be among the choices.\nSet choices to the searched columns."
            )
        if len(levels) > MAX_VALUES or points > MAX_POINTS:
            raise DataError(
                f"{source} has {len(levels):,} levels of {name!r}, and {points:,} points in all "
                f"curves; the limits are {MAX_VALUES:,} and {MAX_POINTS:,}"
            )
        if np.isnan(runs.score[places == len(levels) - 1]).all():
            raise DataError(f"{source} has no finite score at the highest {name!r}, {levels[-1]:g}")
        keys = runs.keys * len(levels) + places
        counts = np.bincount(keys, minlength=points)
        with np.errstate(invalid="ignore"):
            steps = np.diff(
                (np.bincount(keys, runs.cost, points) / counts).reshape(-1, len(levels))
            )
        if np.isfinite(steps).any() and 4 * (steps < 0).sum() >= (steps > 0).sum():
            raise DataError(
                f"{source}: {self.named['cost']!r} does not grow with {name!r}. cost must be the "
                "total up to that fidelity; without cost, the fidelity is the cost"
            )
        missing = np.flatnonzero(counts == 0)
        if failed := int(np.isnan(runs.score).sum()) + len(missing):
            self._say(
                f"{failed:,} points of curves are failed results: {len(missing):,} have no row, "
                f"and {failed - len(missing):,} no finite score"
            )

        def padded(column: Array) -> Array:
            return np.concatenate([column, np.full(len(missing), math.nan)])

        keys = np.concatenate([keys, missing])
        cost = padded(runs.cost) if "cost" in self.named else levels[keys % len(levels)]
        test = None if runs.test is None else padded(runs.test)
        runs = Runs(keys, padded(runs.score), cost, test, list(map(padded, runs.metrics)))
        return runs, [int(level) if level.is_integer() else level for level in levels.tolist()]


def _stacked(columns: Mapping[str, Array], names: list[str]) -> Array:
    return np.stack([columns[name] for name in names], 1, dtype=np.int64)
