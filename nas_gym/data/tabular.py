"""Users' tables: CSV, TSV, JSON (each gzipped or not) and Parquet. Every cell stays text."""

import csv
import gzip
import io
import itertools
import json
import math
import os
import reprlib
import sys
import unicodedata
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import DataError

MAX_BYTES = 2 * 10**9
UNNAMED = "unnamed column "
_DELIMITERS = ",;\t|"
_HEADER_ADVICE = "If its first line is data, add a line of column names above it."
Lines: TypeAlias = Callable[[], Iterable[str]]  # Reads a file from its start.
Rows: TypeAlias = Iterator[tuple[int, Sequence[Any]]]  # Each with its place in the file.


class Column(Sequence[Any]):
    """Strings, or lists of them where the format has lists. Missing is "".

    Row k holds `stored[codes[k]]`, so a value that often repeats is kept, and parsed, only once.
    """

    def __init__(self, stored: Sequence[Any], codes: NDArray[Any]) -> None:
        self._stored, self._codes = stored, codes

    @cached_property
    def _cells(self) -> list[Any]:
        return list(map(_as_text, self._stored))

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[Any]:
        return map(self._cells.__getitem__, self._codes.tolist())

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(map(self._cells.__getitem__, self._codes[row].tolist()))
        return self._cells[self._codes[row]]

    def written(self) -> Iterator[str]:
        """Each value that the file holds as text, and not as a number or a list."""
        return filter(str.__instancecheck__, self._stored)

    @cached_property
    def floats(self) -> NDArray[np.float64] | None:
        """The whole column, if Python reads every cell as a number, or as none."""
        try:
            floats = np.array(self._stored, float)
        except (ValueError, TypeError):
            return None
        return floats[self._codes] if floats.ndim == 1 else None

    def distinct(self, rows: NDArray[Any] | slice = slice(None)) -> tuple[list[str], NDArray[Any]]:
        """The texts in those rows, and the place of each row's. A rare text may be listed twice."""
        codes = self._codes[rows]
        used = np.bincount(codes, minlength=len(self._stored)) > 0
        stored = itertools.compress(self._stored, used.tolist())
        texts = [value if type(value) is str else str(_as_text(value)) for value in stored]
        return texts, (np.cumsum(used, dtype=np.int32) - 1)[codes]


def _as_text(value: Any) -> Any:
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
        """The column's name as the file spells it."""
        alike = [name for name in self.columns if _folded(name) == _folded(wanted)]
        if wanted not in self.columns and len(alike) != 1:
            raise DataError(
                f"{self.source} has no column {wanted!r}: set {argument} to one of "
                + ", ".join(map(_short.repr, itertools.islice(self.columns, 40)))
                + (f"\n{_HEADER_ADVICE}" if self.delimiter and _like_data(self.columns) else "")
            )
        return wanted if wanted in self.columns else alike[0]

    def complain(self, name: str, row: int, fault: str) -> DataError:
        value = reprlib.repr(self.columns[name][row])
        return DataError(f"{self.source}, line {self.lines[row]}: {value} in {name!r} {fault}")


_short = reprlib.Repr()
_short.maxstring = 50


def _like_data(names: Iterable[str]) -> bool:
    return any(name.count(" ") > 2 or name.lstrip("-")[:1].isdigit() for name in names)


def _folded(name: str) -> str:
    return name.strip().casefold()


def warn_of_lookalikes(source: object, values: Iterable[object]) -> None:
    """Labels or values that are kept apart, though one may be a slip for the other."""
    seen: dict[str, str] = {}
    for value in map(str, values):
        first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if first != value:
            print(f"Warning: {source} has both {first!r} and {value!r}", file=sys.stderr)
            return


def existing_file(argument: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        checks.refuse(argument, "the path of a file", value)
    path = Path(value).expanduser()
    if not path.is_file():
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise DataError(f"{argument} must be a file, but {path} {fault}")
    return path


def read_lines(path: Path, encoding: str, limit: float = math.inf) -> Iterator[str]:
    """Each line with its ending. `limit` is on the size, since a gzip file can hold any amount."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=checks.text("encoding", encoding), newline="") as file:
            left = limit if path.stat().st_size <= limit else -1
            line = file.readline(MAX_BYTES if left > 0 else 1).removeprefix("\ufeff")
            if 4 * line.count("\0") > len(line):  # UTF-16 can pass for UTF-8.
                raise UnicodeError
            while (left := left - len(line)) >= 0 and line:
                yield unicodedata.normalize("NFC", line)
                line = file.readline(MAX_BYTES)
    except UnicodeError:
        raise DataError(
            f"{path} is not text in the encoding {encoding}: save it as UTF-8 CSV, or set encoding "
            "(such as cp1252 or utf-16)"
        ) from None
    except LookupError:
        checks.refuse("encoding", "the name of a text encoding, such as 'cp1252'", encoding)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    if left < 0:
        raise DataError(f"{path} is over the limit of {limit / 1e9:g} GB")


def read_text(path: Path, encoding: str) -> str:
    return "".join(read_lines(path, encoding, MAX_BYTES))


def read_table(
    path: Path, wanted: Iterable[str], encoding: str = "utf-8", legacy: bool = False
) -> Table:
    """`wanted` names the columns that the caller will ask for, by which the header is known.

    With `legacy`, quotation marks between tabs are read as they were for run folders of format 1.
    """
    (table,) = _read(path, wanted, encoding, None, legacy=legacy)
    return _without_empty_columns(table)


def read_chunks(
    path: Path,
    wanted: Iterable[str],
    encoding: str = "utf-8",
    rows: int = 2000,
    keep_blank: bool = False,
) -> Iterator[Table]:
    """A file of any size, some rows at a time. `keep_blank` keeps blank rows and repeated headers.

    Every chunk has the same columns, so those with neither name nor values are there too.
    """
    return _read(path, wanted, encoding, rows, keep_blank)


def delimited(source: str, text: str, wanted: Iterable[str]) -> Table:
    (table,) = _delimited(source, partial(io.StringIO, text, newline=""), wanted, None)
    return _without_empty_columns(table)


def _without_empty_columns(table: Table) -> Table:
    kept = {k: v for k, v in table.columns.items() if not k.startswith(UNNAMED) or any(v)}
    return replace(table, columns=kept)


def _read(
    path: Path,
    wanted: Iterable[str],
    encoding: str,
    size: int | None,
    keep_blank: bool = False,
    legacy: bool = False,
) -> Iterator[Table]:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    lines = partial(read_lines, path, encoding, math.inf if size else MAX_BYTES)
    if kind in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is a spreadsheet: save it as UTF-8 CSV")
    if kind in (".parquet", ".pq"):
        tables = _parquet(path, size)
    elif kind in (".jsonl", ".ndjson", ".json"):
        tables = _json(str(path), lines, size)
    else:
        tables = _delimited(str(path), lines, wanted, size, keep_blank, legacy)
    if (first := next(tables, None)) is None or not first.lines:
        raise DataError(f"{path} has no rows")
    yield first
    yield from tables


class _Growing:
    """A column as it is read. If its values seldom repeat, it stops looking for repeats."""

    def __init__(self) -> None:
        self._places: dict[Any, int] = defaultdict(itertools.count().__next__)
        self._codes, self._rest = array("i"), list[Any]()

    def extend(self, values: Sequence[Any]) -> None:
        if len(self._places) < 2**16:
            self._codes.extend(map(self._places.__getitem__, values))
        else:
            self._rest += values

    def finished(self) -> Column:
        later = np.arange(len(self._rest), dtype=np.int32) + len(self._places)
        return Column([*self._places, *self._rest], np.concatenate([self._codes, later]))


def _tables(empty: Table, names: Sequence[str], rows: Rows, size: int | None) -> Iterator[Table]:
    """Tables of `size` rows each, or one of them all."""
    for number in itertools.count() if size else [0]:
        part, lines = itertools.islice(rows, size), array("q")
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


def _parquet(path: Path, size: int | None) -> Iterator[Table]:
    import pyarrow
    import pyarrow.parquet

    def column_of(values: Any) -> Column:
        values = values.combine_chunks() if hasattr(values, "chunks") else values
        if pyarrow.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pyarrow.types.is_nested(values.type) or len(values[: 2**17].unique()) > 2**16:
            return Column(values.to_pylist(), np.arange(len(values)))
        encoded = values.dictionary_encode("encode")
        codes = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(values))
        return Column(encoded.dictionary.to_pylist(), codes)

    try:
        with path.open("rb") as file:
            stored, start = pyarrow.parquet.ParquetFile(file), 1
            for part in stored.iter_batches(size) if size else [stored.read()]:
                if not part.num_rows:
                    continue
                columns = {
                    name: column_of(values)
                    for name, values in zip(part.column_names, part.columns, strict=True)
                    if not name.startswith("__index_level_")  # The row numbers that pandas leaves.
                }
                yield Table(str(path), columns, range(start, start := start + part.num_rows))
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}") from None


def _json(source: str, lines: Lines, size: int | None) -> Iterator[Table]:
    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(_as_text(value))
        return str(value) if isinstance(value, dict) else value

    held = None if size else list(_json_objects(source, lines))
    names = list({key: 0 for _, row in held or _json_objects(source, lines) for key in row})
    if len(names) > 1000:
        raise DataError(f"{source} has over 1,000 different keys")
    objects = held or _json_objects(source, lines)
    rows = ((number, [cell(row.get(name)) for name in names]) for number, row in objects)
    return _tables(Table(source, {}, ()), names, rows, size)


def _json_objects(source: str, lines: Lines) -> Iterator[tuple[int, dict[str, Any]]]:
    """Those of JSON Lines, or of one array. Numbers stay as they are written."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    shapes = "save a list of objects, or one object per line (JSON Lines), each object a row"

    def parsed(text: str) -> Any:
        try:
            return decode(text)
        except (ValueError, RecursionError):
            return None

    filled = ((number, line) for number, line in enumerate(lines(), 1) if line.strip())
    top = list(itertools.islice(filled, 2))
    first = parsed(top[0][1]) if top else {}
    if not isinstance(first, dict):
        whole = parsed("".join(lines()))
        if isinstance(whole, list) and all(isinstance(row, dict) for row in whole):
            yield from enumerate(whole, 1)
            return
        if isinstance(whole, list | dict):
            kind = "array of other things" if isinstance(whole, list) else "object, not JSON Lines"
            raise DataError(f"{source} is one JSON {kind}: {shapes}")
    elif len(top) == 1 and any(isinstance(value, list | dict) for value in first.values()):
        raise DataError(f"{source} is one JSON object, not JSON Lines: {shapes}")
    for number, line in itertools.chain(top, filled):
        if not isinstance(row := parsed(line), dict):
            raise DataError(f"{source}, line {number}, is not JSON Lines: {shapes}")
        yield number, row


def _delimited(
    source: str,
    lines: Lines,
    wanted: Iterable[str],
    size: int | None,
    keep_blank: bool = False,
    legacy: bool = False,
) -> Iterator[Table]:
    csv.field_size_limit(MAX_BYTES)
    wanted = list(wanted)
    delimiter, named = _delimiter(source, lines, wanted)
    quoted = delimiter != "\t" or _quoted_between_tabs(source, lines, legacy)
    rows = _rows(source, lines(), delimiter, quoted, keep_blank)
    try:
        header = [name.strip() or f"{UNNAMED}{k}" for k, name in enumerate(next(rows)[1], 1)]
        if len(set(header)) < len(header):
            twice = max(header, key=header.count)
            raise DataError(f"{source} has two columns named {twice!r}")
        yield from _tables(Table(source, {}, (), delimiter), header, rows, size)
    except DataError:
        if named or not wanted:
            raise
        raise DataError(f"{source} has no column {wanted[0]!r}. {_HEADER_ADVICE}") from None


def _delimiter(source: str, lines: Lines, wanted: Iterable[str]) -> tuple[str, bool]:
    """The one that splits the first line into the wanted names, and whether it has any of them.

    Failing that, it is a tab in a .tsv file, and otherwise the one that gives the most fields.
    """
    names, tabs = set(map(_folded, wanted)), ".tsv" in Path(source.lower()).suffixes

    def fit(line: str, delimiter: str) -> tuple[int, bool, int]:
        fields = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        found = len(names.intersection(map(_folded, fields)))
        return found, tabs and delimiter == "\t" and (found > 0 or "\t" in line), len(fields)

    filled = ((k, line) for k, line in enumerate(lines(), 1) if line.strip(_DELIMITERS + ' "\r\n'))
    top = list(itertools.islice(filled, 20))
    if not top:
        raise DataError(f"{source} is empty")
    best = [max(_DELIMITERS, key=partial(fit, line)) for _, line in top]
    found = [fit(line, delimiter)[0] for (_, line), delimiter in zip(top, best, strict=True)]
    if found[0] < len(names) == max(found):
        number = top[found.index(len(names))][0]
        raise DataError(f"{source} has its header on line {number}: remove the title above it")
    return best[0], found[0] > 0


def _reader(lines: Iterable[str], delimiter: str, quoted: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )


def _quoted_between_tabs(source: str, lines: Lines, legacy: bool) -> bool:
    """Spreadsheets quote values between tabs, and programs seldom do.

    Quotation marks are text if they would join lines that are each a whole row, or if they do not
    balance in a file of such lines.
    """
    if not any('"' in line for line in lines()):
        return True
    header = next(line for line in lines() if line.strip())
    least, most = header.rstrip().count("\t"), header.count("\t")

    def whole(line: str) -> bool:
        fits = least <= line.count("\t") and line.rstrip().count("\t") <= most
        return fits or not line.strip()

    if legacy and any(line.count("\t") != most for line in lines() if line.strip()):
        return True
    parsed, raw = itertools.tee(lines())
    reader, end, joins, breaks = _reader(parsed, "\t"), 0, "", False
    try:
        for row in reader:
            span, start = list(itertools.islice(raw, reader.line_num - end)), end + 1
            if (end := reader.line_num) > start:
                breaks |= not most or not all(map(whole, span))
                if not joins and any("\t" in value for value in row):
                    joins = f"lines {start} to {end}"
    except csv.Error:
        return not all(map(whole, lines()))
    if joins and breaks:
        print(f"Warning: {source}: quotation marks make one row of {joins}", file=sys.stderr)
    return breaks or not joins


def _rows(source: str, lines: Iterable[str], delimiter: str, quoted: bool, blank: bool) -> Rows:
    """The header, then rows of its width. Only with `blank` may they be empty, or the header."""
    reader, header, start = _reader(lines, delimiter, quoted), None, 1
    try:
        for row in reader:
            if header is None:
                if "".join(row).strip():
                    yield start, (header := row)
            elif blank or ("".join(row).strip() and row != header):
                if len(row) != len(header):
                    if "".join(row[len(header) :]).strip():
                        raise DataError(
                            f"{source}, line {start}, has {len(row)} fields, and the header "
                            f"{len(header)}: a value with {delimiter!r} in it needs quotation marks"
                        )
                    row = (row + [""] * len(header))[: len(header)]
                yield start, row
            start = reader.line_num + 1
    except csv.Error:
        raise DataError(f"{source}, line {start}, has an unbalanced quotation mark") from None
