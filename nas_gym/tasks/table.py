"""A user's table of results as a task."""

import math
import os
import sys
from collections.abc import Sequence

import numpy as np

from nas_gym import checks
from nas_gym.data.arrays import file_digest
from nas_gym.data.tabular import Table, existing_file, read_table, warn_of_lookalikes
from nas_gym.errors import ArgumentError, DataError
from nas_gym.kernels.jit import Array
from nas_gym.objective import MAX_CHOICES, MAX_VALUES
from nas_gym.space import hashes_of
from nas_gym.tasks.listed import ListedSpace, ListedTask

SPARSEST = 0.1  # The least share of all combinations that a table may list, unless told to.


class TableTask(ListedTask):
    name = "table"
    cost_unit = "the table's unit"

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        score: str = "score",
        test: str | None = None,
        cost: str | None = None,
        choices: str | Sequence[str] | None = None,
        minimise: bool = False,
        noise: str = "mean",
        encoding: str = "utf-8",
    ) -> None:
        self.minimise = checks.flag("minimise", minimise)
        checks.one_of("noise", noise, ("mean", "run"))
        roles = {"score": score, "cost": cost, "test": test}
        wanted = {k: checks.text(k, v) for k, v in roles.items() if v is not None or k == "score"}
        path = existing_file("data", data)
        table = read_table(path, wanted.values(), encoding)
        named = {role: table.name(name, role) for role, name in wanted.items()}
        if named["score"] == named.get("test"):
            print(
                f"{path}: score and test are one column, so test is not held out", file=sys.stderr
            )
        results = np.tile([0.0, 1.0, math.nan], (len(table.lines), 1))
        for role, name in named.items():
            results[:, list(roles).index(role)] = _numbers(table, name)
        if results[:, 1].min() < 0:
            raise table.complain(named["cost"], int(results[:, 1].argmin()), "is a negative cost")

        names = _choice_columns(table, choices, list(named.values()))
        values, columns = zip(*(_categories(table, name) for name in names), strict=True)
        encodings = np.stack(columns, 1)
        sizes = dict(zip(names, map(len, values), strict=True))
        if choices is None:
            _refuse_strays(table, sizes, encodings)
        for name, size in sizes.items():
            if size > MAX_VALUES:
                raise DataError(
                    f"{path}: {name!r} has {size:,} values; the limit is {MAX_VALUES:,}"
                )
        # Numbered in the order of their hashes, so that the order of the rows changes nothing.
        _, first, owners = np.unique(hashes_of(encodings), True, True)
        listed = dict(zip(names, values, strict=True))
        self.space = space = ListedSpace(listed)
        space.list_encodings(encodings[first], np.arange(len(first)))
        self.list_runs(owners, results, noise)
        self.protocol = {
            "checksum": file_digest(path),
            **{role: named.get(role) for role in roles},
            "choices": listed,
            "minimise": self.minimise,
            "noise": noise,
        }


def _choice_columns(
    table: Table, choices: str | Sequence[str] | None, taken: list[str]
) -> list[str]:
    if choices is None:
        names = [name for name in table.columns if name not in taken]
    elif isinstance(choices, str | Sequence):
        listed = choices.split(",") if isinstance(choices, str) else choices
        names = [table.name(checks.text("each of choices", name), "choices") for name in listed]
    else:
        checks.refuse("choices", "a list of column names", choices)
    if len({*names, *taken}) < len(names) + len(set(taken)):
        raise ArgumentError("choices must name each column once, and not score, test or cost")
    if not 1 <= len(names) <= MAX_CHOICES:
        raise DataError(
            f"{table.source} has {len(names)} columns of choices, not 1 to {MAX_CHOICES}"
        )
    return names


def _number(table: Table, cell: str) -> float:
    try:
        return float(cell.replace(",", ".") if table.decimal_comma else cell)
    except (ValueError, TypeError, AttributeError):
        return math.nan


def _numbers(table: Table, name: str) -> Array:
    numbers = np.array([_number(table, cell) for cell in table.columns[name]])
    if not (finite := np.isfinite(numbers)).all():
        raise table.complain(name, int(finite.argmin()), "is not a number")
    return numbers


def _categories(table: Table, name: str) -> tuple[list[str | float], Array]:
    """A column's values in order, and the place of each cell's. All are numbers, or all names."""
    cells = table.columns[name]
    if list in set(map(type, cells)):
        cells = list(map(str, cells))
    meaning: dict[str, str | float] = {cell: cell.strip() for cell in set(cells)}
    numbers = {cell: _number(table, cell) for cell in meaning}
    # Codes such as 007 and 1_2 are names, though Python would read them as numbers.
    coded = any("_" in c or (c[:1] == "0" and c[1:2].isdigit()) for c in map(str.strip, meaning))
    if not coded and all(abs(number) < 2**53 for number in numbers.values()):
        meaning = {cell: int(x) if x.is_integer() else x for cell, x in numbers.items()}
    values = sorted(set(meaning.values()))
    warn_of_lookalikes(table.source, values)
    if cells[-1].strip().lower() in ("total", "average") and cells.count(cells[-1]) == 1:
        raise table.complain(name, len(cells) - 1, "looks like a summary: remove that row")
    places = {value: place for place, value in enumerate(values)}
    place_of = {cell: places[value] for cell, value in meaning.items()}
    return values, np.fromiter(map(place_of.__getitem__, cells), np.int64, len(cells))


def _refuse_strays(table: Table, sizes: dict[str, int], encodings: Array) -> None:
    """Name the columns, such as an id or a metric, without which the table would be dense."""

    def density(names: list[str]) -> float:
        places = [place for place, name in enumerate(sizes) if name in names]
        distinct = len(np.unique(hashes_of(encodings[:, places])))
        return distinct / math.prod(sizes[name] for name in names)

    def sparse(names: list[str]) -> bool:
        share, an_id = density(names), any(sizes[name] == len(encodings) > 4 for name in names)
        return share < (0.51 if an_id else SPARSEST)

    kept = list(sizes)
    strays: list[str] = []
    while sparse(kept) and len(strays) < 8:
        suspects = sorted(kept, key=sizes.__getitem__)[::-1][:8]
        strays.append(max(suspects, key=lambda name: density([k for k in kept if k != name])))
        kept.remove(strays[-1])
    if strays:
        listed = ", ".join(f"{name!r} ({sizes[name]:,} values)" for name in strays)
        raise DataError(
            f"{table.source}: as a choice, {listed} would make nearly every combination invalid.\n"
            f"If it is an id or a metric, set choices={','.join(kept)} or name it as test or "
            "cost. If it is a choice, list it in choices too."
        )
