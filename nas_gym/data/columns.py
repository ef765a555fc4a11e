"""A user's table in memory, whatever its format. Every cell stays text."""

import itertools
import math
import reprlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nas_gym.errors import DataError

MAX_BYTES = 2 * 10**9
UNNAMED = "unnamed column "
HEADER_ADVICE = "If its first line is data, add a line of column names above it."
Lines: TypeAlias = Callable[[], Iterable[str]]  # Reads a file from its start.
Rows: TypeAlias = Iterator[tuple[int, Sequence[Any]]]  # Each with its line number.


class Column(Sequence[Any]):
    """Strings, or lists of them where the format has lists. Missing is "".

    Row k holds `stored[codes[k]]`, so a value that often repeats is kept, and parsed, only once.
    """

    def __init__(self, stored: Sequence[Any], codes: NDArray[Any]) -> None:
        self._stored = stored
        self._codes = codes

    @cached_property
    def _cells(self) -> list[Any]:
        return list(map(as_text, self._stored))

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[Any]:
        return map(self._cells.__getitem__, self._codes.tolist())

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(map(self._cells.__getitem__, self._codes[row].tolist()))
        return self._cells[self._codes[row]]

    def written(self) -> Iterator[str]:
        """Yield each value that the file holds as text, and not as a number or a list."""
        return filter(str.__instancecheck__, self._stored)

    def first_distinct(self, count: int) -> list[str]:
        """Return the first few different texts, which show what kind of column it is."""
        return [str(as_text(value)) for value in self._stored[:count]]

    @cached_property
    def floats(self) -> NDArray[np.float64] | None:
        """The whole column, if Python reads every cell as a number, or as none."""
        try:
            floats = np.array(self._stored, float)
        except (ValueError, TypeError):
            return None
        return floats[self._codes] if floats.ndim == 1 else None

    def distinct(self, rows: NDArray[Any] | slice = slice(None)) -> tuple[list[str], NDArray[Any]]:
        """The texts in those rows, and the index of each row's. A rare text may be listed twice."""
        codes = self._codes[rows]
        used = np.bincount(codes, minlength=len(self._stored)) > 0
        stored = itertools.compress(self._stored, used.tolist())
        texts = [value if type(value) is str else str(as_text(value)) for value in stored]
        return texts, (np.cumsum(used, dtype=np.int32) - 1)[codes]


def as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(item) for item in value if item is not None]
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    lines: Sequence[int]  # Where each row is in the file.
    delimiter: str = ""  # Empty for JSON and Parquet.

    @property
    def decimal_comma(self) -> bool:
        """Whether a number could have a decimal comma without quotation marks."""
        return self.delimiter not in ("", ",")

    def name(self, wanted: str, argument: str) -> str:
        """Return the column's name as the file spells it."""
        alike = [name for name in self.columns if folded(name) == folded(wanted)]
        if wanted not in self.columns and len(alike) != 1:
            raise DataError(
                f"{self.source} has no column {wanted!r}: set {argument} to one of "
                + ", ".join(map(_short.repr, itertools.islice(self.columns, 40)))
                + (f"\n{HEADER_ADVICE}" if self.delimiter and _like_data(self.columns) else "")
            )
        return wanted if wanted in self.columns else alike[0]

    def complain(self, name: str, row: int, fault: str) -> DataError:
        value = reprlib.repr(self.columns[name][row])
        return DataError(f"{self.source}, line {self.lines[row]}: {value} in {name!r} {fault}")


_short = reprlib.Repr()
_short.maxstring = 50


def _like_data(names: Iterable[str]) -> bool:
    return any(name.count(" ") > 2 or name.lstrip("-")[:1].isdigit() for name in names)


def folded(name: str) -> str:
    return name.strip().casefold()


class _Growing:
    """A column as it is read. If its values seldom repeat, it stops looking for repeats."""

    def __init__(self) -> None:
        self._indices: dict[Any, int] = defaultdict(itertools.count().__next__)
        self._codes = array("i")
        self._rest = list[Any]()

    def extend(self, values: Sequence[Any]) -> None:
        if len(self._indices) < 2**16:
            self._codes.extend(map(self._indices.__getitem__, values))
        else:
            self._rest += values

    def finished(self) -> Column:
        later = np.arange(len(self._rest), dtype=np.int32) + len(self._indices)
        return Column([*self._indices, *self._rest], np.concatenate([self._codes, later]))


def tables_of(empty: Table, names: Sequence[str], rows: Rows, size: int | None) -> Iterator[Table]:
    """Yield tables of `size` rows each, or one of them all."""
    for number in itertools.count():
        part = itertools.islice(rows, size)
        lines = array("q")
        growing = [_Growing() for _ in names]
        while batch := list(itertools.islice(part, 256)):
            numbers, cells = zip(*batch, strict=True)
            lines.extend(numbers)
            for column, values in zip(growing, zip(*cells, strict=True), strict=True):
                column.extend(values)
        if number and not lines:
            return
        columns = [column.finished() for column in growing]
        yield replace(empty, columns=dict(zip(names, columns, strict=True)), lines=lines)
