"""The role of each column of a user's table. This is the one place that gives them.

A role comes from an argument, from the tool that wrote the file, or from the column's name. A
column that has none is a choice only if the rows show that it was varied by itself. Whatever is
still open is refused, with an argument to copy for each way in which it could be read.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nas_gym import checks
from nas_gym.choices import MAX_CHOICES
from nas_gym.data.columns import Table, folded
from nas_gym.errors import ArgumentError, DataError
from nas_gym.kernels.jit import Array
from nas_gym.tables import exports, headers, statuses
from nas_gym.tables.cells import Cells
from nas_gym.tables.grid import Grid
from nas_gym.tables.headers import Role

SPARSEST = 0.1  # The least share of all combinations that a table may list, unless told to.
_MOSTLY = 0.6  # Of the combinations. Two settings whose values all differ list a half.
_NEARLY_ALL = 0.9
_USUAL_SEEDS = {42, 123, 666, 777, 1234, 1337, 3407, 12345}


@dataclass(frozen=True)
class TableArguments:
    """What the user said about a table."""

    columns: Mapping[str, str]  # By argument: score, and any of cost, test, fidelity and so on.
    choices: Sequence[str] | None = None
    metrics: Sequence[str] = ()
    repeats: Sequence[str] = ()
    status: Sequence[str] = ()
    finished: Sequence[str] = ()
    ignore: Sequence[str] = ()
    minimise: bool | None = None
    short_curves: str | None = None
    dataset: str | None = None
    curves: bool = False
    nearest: bool = False
    decimal: str | None = None


def _setting(argument: str, *names: str) -> str:
    """Return an argument as a user can copy it."""
    return f"{argument}={shlex.quote(','.join(names))}"


def rows_of_dataset(table: Table, named: Mapping[str, str], dataset: str | None) -> Array:
    if "dataset_column" not in named:
        return np.arange(len(table.lines))
    texts, codes = table.columns[named["dataset_column"]].distinct()
    texts = list(map(str.strip, texts))
    if dataset not in texts:
        checks.one_of("dataset", dataset, sorted(set(texts))[:100])
    return np.flatnonzero((np.array(texts) == dataset)[codes])


class Roles:
    """A table whose every column has a role.

    Attributes:
        named: The column of each argument that names one, as the file spells it.
        rows: Those of the data set that is searched.
        choices: The columns that were searched.
        marked: Whether the tool that wrote the file says which those are.
    """

    def __init__(self, table: Table, arguments: TableArguments) -> None:
        self.tool = exports.tool_of(table.columns)
        exact = exports.exact_parameters(table) if self.tool is exports.SCIKIT_LEARN else {}
        table = replace(table, columns=table.columns | exact)
        self.table = table
        self.named = {role: table.name(name, role) for role, name in arguments.columns.items()}
        self.metrics = [table.name(name, "metrics") for name in arguments.metrics]
        if self.named.get("test") in self.metrics or "score" in map(folded, arguments.metrics):
            raise ArgumentError("metrics must not name the test column, nor one called 'score'")
        measured = [name for role, name in self.named.items() if role != "dataset_column"]
        self.cells = Cells(table, measured + self.metrics, arguments.decimal, exact)
        self.marked = bool(self.tool and self.tool.prefixes)
        self.grid = Grid(self.cells, len(table.lines))
        self.rows = rows_of_dataset(table, self.named, arguments.dataset)
        self._arguments = arguments
        self._dataset = [v for k, v in self.named.items() if k == "dataset_column"]
        self._fidelity = [v for k, v in self.named.items() if k == "fidelity"]

        told = [table.name(name, "choices") for name in arguments.choices or ()]
        repeats = [table.name(name, "repeats") for name in arguments.repeats]
        status = [table.name(name, "status") for name in arguments.status]
        ignored = [table.name(name, "ignore") for name in arguments.ignore]
        taken = [*set(self.named.values()), *told, *repeats, *status, *ignored]
        if len(set(taken)) < len(taken):
            raise ArgumentError(
                "choices, repeats, status and ignore must name each column once, and not "
                + " or ".join(self.named)
            )
        self._roles = {name: self._role(name) for name in table.columns if name not in taken}
        self._roles |= dict.fromkeys(repeats, Role.SEED) | dict.fromkeys(status, Role.STATUS)
        self._roles |= dict.fromkeys(self._twins_of_lengths(), Role.PROGRESS)
        self.choices = self._default_choices() if arguments.choices is None else told
        if not 1 <= len(self.choices) <= MAX_CHOICES:
            raise self.error(
                f"it has {len(self.choices)} columns of choices: set choices to 1 to {MAX_CHOICES}"
            )
        self._refuse_summaries()
        if not self.marked and arguments.choices is None:
            self._review_choices(arguments.nearest)
        self._refuse_to_mix_datasets()
        if arguments.choices is None:
            self._refuse_doubtful_choices()
        self._refuse_to_average()

    def having(self, *roles: Role) -> list[str]:
        """Return the columns of those roles that no argument but `repeats` or `status` names."""
        return [name for name, role in self._roles.items() if role in roles]

    def error(self, text: str) -> DataError:
        return DataError(f"{self.table.source}: {text}")

    def _blank(self, name: str) -> Array:
        texts, codes = self.table.columns[name].distinct()
        blank: Array = np.array([text.strip() in ("", "-") for text in texts], bool)[codes]
        return blank

    def empty_rows(self, choices: Sequence[str]) -> Array:
        """Return a mask of the rows that are no runs: those with neither a score nor a value of
        those choices, and MLflow's parent runs, whose score is a copy of a child's."""
        unset: Array = np.all([self._blank(name) for name in choices], 0)
        unscored = np.isnan(self.cells.numbers(self.named["score"]))
        if not self.tool or self.tool.name != "MLflow":
            return unset & unscored
        # It writes a parameter that is None as "None", so a run with only blanks has none.
        return unset | exports.parent_runs(self.table, ~unset & ~unscored)

    def _refuse_summaries(self) -> None:
        """Blanks in every choice are a setting only if each choice is blank in other rows too."""
        if len(self.choices) < 2 or self.tool is exports.SCIKIT_LEARN:
            return
        blanks = np.array([self._blank(name) for name in self.choices])
        unset = blanks.all(0)
        scored = unset & ~self.empty_rows(self.choices)
        if scored.any() and not blanks[:, ~unset].any(1).all():
            fault = "has no choices: remove that row, or if it is a run, write its choices"
            raise self.table.complain(self.named["score"], int(scored.argmax()), fault)

    # One column at a time.

    def _role(self, name: str) -> Role:
        tool = self.tool
        if tool and (parameter := tool.parameter(name)):
            return self._role_of_parameter(name, parameter)
        if name in self.metrics:
            return Role.METRIC
        role = headers.role_by_name(name)
        if tool and exports.spelt(name) == tool.progress:
            return Role.PROGRESS
        if role is Role.STATUS:
            return role
        if tool and tool.owns(name):
            return Role.RUN if role in (Role.RUN, Role.ID) else Role.NOTE
        if role is not Role.CHOICE and self._holds_statuses(name):
            return Role.STATUS
        if self._holds_kinds_of_score(name, name):
            return Role.DATASET
        if role is Role.PROGRESS and self.cells.has_words(name):
            return Role.NOTE
        if self.marked and role in (Role.CHOICE, Role.UNKNOWN, Role.METRIC):
            return Role.METRIC
        is_objective = headers.names_an_objective(name) or folded(name) == "metric"
        if is_objective and self.cells.has_words(name):
            return Role.CHOICE
        if folded(name) in ("split", "phase", "subset") and self.cells.has_words(name):
            return Role.DATASET
        if role is Role.UNKNOWN and self._dataset and not self.grid.varies(name, self._dataset):
            return Role.CONSTANT  # It describes the data set.
        return role

    def _role_of_parameter(self, name: str, parameter: str) -> Role:
        role = headers.role_by_name(parameter)
        if role in (Role.SEED, Role.RUN, Role.DATASET):
            return role
        if self._holds_kinds_of_score(name, parameter):
            return Role.DATASET
        if role in (Role.ID, Role.NOTE):
            # Such as a folder for each trial. If its values come again, it was searched.
            marked = [k for k in self.table.columns if self.tool and self.tool.parameter(k)]
            return role if self.grid.count(name) == self.grid.count(*marked) > 1 else Role.CHOICE
        # A halving search also lists its resource among the parameters.
        is_halving = self.tool is exports.SCIKIT_LEARN and self._fidelity
        if is_halving and self.cells.are_equal(name, self._fidelity[0]):
            return Role.PROGRESS
        return Role.CHOICE

    def _holds_statuses(self, name: str) -> bool:
        if folded(name) in ("outcome", "result") and self.cells.has_words(name):
            return True
        return statuses.holds_statuses(name, self.table.columns[name])

    def _holds_kinds_of_score(self, name: str, called: str) -> bool:
        texts = self.table.columns[name].first_distinct(50)
        # Such values come again, as the names of runs do not.
        return len(texts) < len(self.table.lines) and headers.holds_kinds_of_score(called, texts)

    # The columns together.

    def _twins_of_lengths(self) -> list[str]:
        """Return the columns that are the epoch in another unit, such as the rows seen so far."""
        return [
            name
            for length in self._fidelity or self.having(Role.PROGRESS)
            for name in self.having(Role.UNKNOWN)
            if 1 < self.grid.count(length) <= len(self.table.lines) / 2
            and self.grid.count(name) == self.grid.count(length) == self.grid.count(name, length)
        ]

    def _as_choice(self, name: str) -> str:
        """Return the argument that makes this column a choice beside the others."""
        return _setting("choices", *dict.fromkeys([*self.choices, name]))

    def _refuse_to_mix_datasets(self) -> None:
        for name in self.having(Role.DATASET):
            values = [str(value) for value in self.cells.meanings(name)[0] if value != ""]
            if len(values) < 2 or not self.grid.varies(name, self._dataset):
                continue
            # Rows of test scores must be neither searched nor averaged.
            valid = [value for value in values if headers.split_named_in(value) == "validation"]
            which = f"one of {_listed(valid or values)}"
            if self._dataset:
                advice = f"keep only the rows of {which}"
            elif len(valid) == 1:
                advice = f"set {_setting('dataset_column', name)} {_setting('dataset', *valid)}"
            else:
                advice = f"set {_setting('dataset_column', name)} and dataset to {which}"
            raise self.error(
                f"the values of {name!r} may not be scored alike: {advice}\n"
                f"If it is a setting that was searched, set {self._as_choice(name)}"
            )

    def _default_choices(self) -> list[str]:
        candidates = self.having(Role.CHOICE, Role.UNKNOWN)
        if not candidates:
            raise self.error(
                "none of its columns is known to be a choice. Set choices to those that were "
                f"searched, out of {_listed(self._roles)}"
            )
        rows = ~self.empty_rows(candidates)
        varying = [name for name in candidates if len(self.cells.meanings(name, rows)[0]) > 1]
        varying = varying or candidates[:1]
        self._roles |= {name: Role.CONSTANT for name in candidates if name not in varying}
        unknown = self.having(Role.UNKNOWN)
        datasets = [*self._dataset, *self.having(Role.DATASET)]
        choices = list(varying)
        # A metric has more values than the choices that it follows from, and makes them look idle.
        for name in sorted(unknown, key=self.grid.count)[::-1]:
            others = [other for other in choices if other != name]
            if others and not self._was_varied(name, others + datasets):
                choices = others
        if choices == varying:
            return choices
        # A seed that differs in every row would tell the rows apart whatever the choices were.
        shared = self.having(Role.SEED, Role.PROGRESS)
        apart = [name for name in shared if self.grid.crossed(name, choices, _MOSTLY)]
        apart += [*self._fidelity, *datasets]
        loses_nothing = self.grid.count(*choices, *apart) == self.grid.count(*varying, *apart)
        is_grid = len(choices) > 1 and self.grid.density(choices) >= _NEARLY_ALL
        if is_grid and loses_nothing and not self._doubts(choices):
            doubtful = _listed(name for name in varying if name not in choices)
            raise self.error(
                f"{doubtful} may be ids or metrics, and the other columns are a grid without "
                f"them: set {_setting('choices', *choices)}"
            )
        raise self.error(
            f"nothing says whether {_listed(unknown)} were searched or measured.\n"
            f"Set choices to those that were searched, out of {_listed(varying)}"
        )

    def _was_varied(self, name: str, others: Sequence[str]) -> bool:
        if not self.grid.crossed(name, others, SPARSEST if self.cells.has_words(name) else _MOSTLY):
            return False
        # A metric with few values also differs between repeated runs, but not for one seed.
        seeds = self.having(Role.SEED, Role.RUN)
        shared = [seed for seed in seeds if self.grid.crossed(seed, others, _MOSTLY)]
        return not shared or self.grid.varies(name, [*others, *shared])

    def _doubts(self, choices: Sequence[str]) -> dict[str, str]:
        """Return why some of those columns may be no choices, though they form a grid."""
        doubts = {}
        for name in choices:
            called = (self.tool and self.tool.parameter(name)) or name
            others = [other for other in choices if other != name]
            if not others or not headers.is_unfamiliar(called):
                continue
            values = [value for value in self.cells.meanings(name)[0] if value != ""]
            if len(values) < 2 or any(isinstance(value, str) or value < 0 for value in values):
                continue
            if headers.hints_at_repeats(called) and all(value % 1 == 0 for value in values):
                doubts[name] = "is named like a seed"
            elif self.grid.crossed(name, others, _MOSTLY):
                if self._holds_seeds(name, others, values):
                    doubts[name] = "has values like seeds"
                elif self._holds_epochs(name, others, values):
                    doubts[name] = "improves the score everywhere, as epochs do"
        return doubts

    def _scores(self) -> Array:
        """Return each row's score, with NaN for the rows of other data sets."""
        scores = np.full(len(self.table.lines), np.nan)
        scores[self.rows] = self.cells.numbers(self.named["score"], self.rows)
        return scores

    def _holds_seeds(self, name: str, others: Sequence[str], values: Sequence[float]) -> bool:
        if any(value % 1 for value in values):
            return False
        if not _USUAL_SEEDS.isdisjoint(values) and len(values) <= 20:
            return True
        if self.marked or (np.diff(values) != 1).any():
            return False
        chance = 0.01 if len(values) > 2 else 0.2  # Two such values are more often a switch.
        return not self.grid.has_effect(name, others, self._scores(), chance)

    def _holds_epochs(self, name: str, others: Sequence[str], values: Sequence[float]) -> bool:
        if self.marked or self._fidelity or len(values) < 3:
            return False
        # A few fractions are a rate, and a few round numbers of epochs were planned.
        is_planned = headers.names_a_length(name) and (np.diff(values) != 1).any()
        if len(values) <= 5 and (is_planned or any(value % 1 for value in values)):
            return False
        lower = self._arguments.minimise
        if lower is None:
            lower = headers.lower_is_better(self.score_name())
        signs = {None: (1, -1), False: (1,), True: (-1,)}[lower]
        return any(self.grid.share_rising(name, others, k * self._scores()) >= 0.8 for k in signs)

    def _refuse_doubtful_choices(self) -> None:
        doubts = self._doubts(self.choices)
        reasons = ", and ".join(f"{name!r} {doubt}" for name, doubt in doubts.items())
        if len(doubts) > 1:
            raise self.error(
                f"{reasons}.\n"
                f"Set choices to those that were searched, out of {_listed(self.choices)}"
            )
        if doubts:
            raise self.error(f"{reasons}.\n{self._ways_to_read(*doubts)}")

    def _ways_to_read(self, name: str) -> str:
        """Return the arguments for a column that tells otherwise equal rows apart."""
        ways = [
            f"{self._as_choice(name)} if it was searched",
            f"{_setting('repeats', *self._arguments.repeats, name)} if such rows are repeated runs",
        ]
        if not self._fidelity and not self.cells.has_words(name):
            ways.append(f"{_setting('fidelity', name)} if it says how long a run had trained")
        return f"Set {', or '.join(ways)}"

    def _refuse_to_average(self) -> None:
        """Rows with the same choices become repeated runs, so they must differ in nothing else
        that was set."""
        same = [*self.choices, *self._fidelity, *self._dataset]
        if self.grid.count(*same) == len(self.table.lines):
            return
        runs = [*same, *self.having(Role.SEED, Role.RUN)]
        lengths = [
            name
            for name in self.lengths()
            if self.grid.varies(name, runs) or self.grid.crossed(name, same, _NEARLY_ALL)
        ]
        if lengths:
            name = max(lengths, key=lambda name: self.grid.count(name, *runs))
            if self._fidelity or self.grid.share_starting_first(name, same) > 0.5:
                raise self.error(
                    f"{len(self.table.lines):,} rows would be averaged into "
                    f"{self.grid.count(*same):,} results, though they differ in {name!r}: "
                    f"set {_setting('fidelity', name)}"
                )
        for name, role in self._roles.items():
            if name in self.choices or (self.tool and self.tool.owns(name)):
                continue
            if (
                name in lengths
                or (role is Role.CHOICE and self.grid.varies(name, same))
                or (role is Role.UNKNOWN and self.grid.crossed(name, same, 0.3))
                or (role in (Role.METRIC, Role.ID) and self.grid.crossed(name, same, _NEARLY_ALL))
            ):
                raise self.error(
                    f"rows with the same choices would be averaged, though they differ in {name!r}."
                    f"\n{self._ways_to_read(name)}"
                )

    def _review_choices(self, nearest: bool) -> None:
        curves = [*self.choices, *self._dataset]
        if self._fidelity and self.grid.share_starting_first(self._fidelity[0], curves) < _MOSTLY:
            raise self.error(
                f"many curves start late, so a column may change with {self._fidelity[0]!r}.\n"
                f"Set choices to those that were searched, out of {_listed(self.choices)}"
            )
        lengths = [] if self._fidelity else self.lengths()
        for length in lengths:
            # A rate that a scheduler lowers makes each point of a curve look like a whole run.
            for name in self.choices:
                rest = [other for other in curves if other != name]
                if (
                    self.grid.crossed(length, rest, _MOSTLY)
                    and not self.grid.varies(name, [*rest, length])
                    and self.grid.share_starting_first(length, rest) == 1
                ):
                    raise self.error(
                        f"its rows are points of curves: set {_setting('fidelity', length)}"
                    )
        if not nearest and self.grid.density(self.choices) < SPARSEST:
            raise self.error(
                f"under a tenth of the combinations of {_listed(self.choices)} have a row, as in a "
                "sampled sweep: set match=nearest"
            )

    def score_name(self) -> str:
        """Return the score's column, or in a table with a row for each metric, that metric."""
        dataset = self._arguments.dataset
        if dataset and self._holds_kinds_of_score(self._dataset[0], ""):
            is_split = headers.split_named_in(dataset) and headers.leans_lower(dataset) is None
            if not is_split and headers.role_by_name(dataset) is Role.METRIC:
                return dataset
        return self.named["score"]

    # What the reading of runs asks.

    def refuse_unread_statuses(self, rows: Array) -> None:
        """Refuse if a column that is not read as a status may say that some of those rows, which
        are to count as results, are of runs that went wrong."""
        for name in self.having(Role.UNKNOWN, Role.METRIC, Role.NOTE, Role.ID):
            if name in self.metrics or (self.tool and self.tool.owns(name)):
                continue
            otherwise = _setting("ignore", *self._arguments.ignore, name)
            if name in self.choices:
                others = [other for other in self.choices if other != name]
                if not others or self.grid.crossed(name, others, _MOSTLY):
                    continue
                otherwise = self._as_choice(name)
            is_unknown = headers.role_by_name(name) is Role.UNKNOWN
            sign = statuses.sign_of_trouble(name, self.table.columns[name], rows, is_unknown)
            if sign is not None:
                raise self.error(
                    f"{sign[:60]!r} in {name!r} may mark a run that went wrong.\nSet "
                    f"{_setting('status', *self._arguments.status, name)} if that column says how "
                    f"runs ended, and otherwise {otherwise}"
                )

    def lengths(self) -> list[str]:
        """Return the columns that say how long a run had trained, the most telling first."""
        own = self.tool and self.tool.progress
        names = self.having(Role.PROGRESS)
        return sorted(
            names, key=lambda name: (exports.spelt(name) != own, "epoch" not in folded(name))
        )

    def run_columns(self) -> list[str]:
        """Return the columns that tell the curves of one architecture apart."""
        names = self.having(Role.SEED, Role.RUN, Role.ID)
        return [k for k in names if self.grid.varies(self._fidelity[0], [*self.choices, k])]


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:80])) + (", ..." if len(names) > 80 else "")
