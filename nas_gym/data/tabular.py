"""Users' tables: CSV, TSV, JSON Lines (each gzipped or not) and Parquet. Every cell stays text."""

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
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nas_gym import checks
from nas_gym.errors import DataError

MAX_BYTES = 2 * 10**9
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Table:
    """`columns` holds strings, or lists of them where the format has lists. Missing is ""."""

    source: str
    columns: dict[str, Sequence[Any]]
    lines: Sequence[int]  # Where each row is in the file.
    decimal_comma: bool = False

    def name(self, wanted: str, argument: str) -> str:
        """The column's name as the file spells it."""
        alike = [name for name in self.columns if _folded(name) == _folded(wanted)]
        if wanted not in self.columns and len(alike) != 1:
            raise DataError(
                f"{self.source} has no column {wanted!r}: set {argument} to one of "
                + ", ".join(map(reprlib.repr, itertools.islice(self.columns, 30)))
            )
        return wanted if wanted in self.columns else alike[0]

    def complain(self, name: str, row: int, fault: str) -> DataError:
        value = reprlib.repr(self.columns[name][row])
        return DataError(f"{self.source}, line {self.lines[row]}: {value} in {name!r} {fault}")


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


def read_text(path: Path, encoding: str) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else b"".join(_chunks(file))
        if too_large or len(content) > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB")
        text = content.decode(encoding)
    except UnicodeError:
        text = None
    except (LookupError, TypeError):
        checks.refuse("encoding", "the name of a text encoding, such as 'cp1252'", encoding)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    if text is None or text.count("\0", 0, 100) > 10:  # UTF-16 can pass for UTF-8.
        raise DataError(
            f"{path} is not text in the encoding {encoding}: save it as UTF-8 CSV, or set encoding "
            "(such as cp1252 or utf-16)"
        )
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def _chunks(file: Any) -> Iterable[bytes]:
    """Just past the limit at most, since a small gzip file can hold any amount."""
    return itertools.islice(iter(lambda: file.read(2**24), b""), MAX_BYTES // 2**24 + 1)


def read_table(path: Path, wanted: Iterable[str], encoding: str = "utf-8") -> Table:
    """`wanted` names the columns that the caller will ask for, by which the header is known."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is a spreadsheet: save it as UTF-8 CSV")
    if kind in (".parquet", ".pq"):
        table = _parquet(path)
    elif kind in (".jsonl", ".ndjson", ".json"):
        table = _json_lines(str(path), read_text(path, encoding))
    else:
        table = delimited(str(path), read_text(path, encoding), wanted)
    if not table.lines:
        raise DataError(f"{path} has no rows")
    return table


def _parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            stored = pyarrow.parquet.read_table(file)
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}") from None
    columns: dict[str, Sequence[Any]] = {}
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if not name.startswith("__index_level_"):  # The row numbers that pandas leaves.
            columns[name] = [_as_text(value) for value in column.to_pylist()]
    return Table(str(path), columns, range(1, stored.num_rows + 1))


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [str(item) for item in value if item is not None]
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def _json_lines(source: str, text: str) -> Table:
    rows: dict[int, Mapping[str, Any]] = {}
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        if line.strip():
            try:
                rows[number] = json.loads(line, parse_int=str, parse_float=str)
            except (ValueError, RecursionError):
                rows[number] = None  # type: ignore[assignment]
            if not isinstance(rows[number], dict):
                raise DataError(f"{source}, line {number}, is not JSON Lines: one object per line")
    names = dict.fromkeys(name for row in rows.values() for name in row)
    if len(names) > 1000:
        raise DataError(f"{source} has over 1,000 different keys")
    columns = {name: [_as_text(row.get(name)) for row in rows.values()] for name in names}
    return Table(source, dict(columns), list(rows))


def _delimiter(source: str, lines: list[str], wanted: Iterable[str]) -> str:
    """The one that splits the first line into the wanted names, or else into the most fields."""
    names = set(map(_folded, wanted))

    def fit(line: str, delimiter: str) -> tuple[int, int]:
        fields = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        return len(names.intersection(map(_folded, fields))), len(fields)

    filled = ((k, line) for k, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "\r\n'))
    top = list(itertools.islice(filled, 20))
    if not top:
        raise DataError(f"{source} is empty")
    best = [max(_DELIMITERS, key=lambda d: fit(line, d)) for _, line in top]
    found = [fit(line, delimiter)[0] for (_, line), delimiter in zip(top, best, strict=True)]
    if found[0] < len(names) == max(found):
        number = top[found.index(len(names))][0]
        raise DataError(f"{source} has its header on line {number}: remove the title above it")
    return best[0]


def delimited(source: str, text: str, wanted: Iterable[str]) -> Table:
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    delimiter = _delimiter(source, lines, wanted)
    if delimiter == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
        # Each line is a row. Programs write such files with no quoting, and spreadsheets with it.
        try:
            numbers, rows = _rows(source, lines, delimiter, csv.QUOTE_MINIMAL)
        except DataError:
            numbers, rows = [], []
        if len(rows) != sum(bool(line.strip()) for line in lines):
            numbers, rows = _rows(source, lines, delimiter, csv.QUOTE_NONE)
    else:
        numbers, rows = _rows(source, lines, delimiter, csv.QUOTE_MINIMAL)

    header = [name.strip() for name in rows[0]]
    width = len(header)
    for place, row in enumerate(rows):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise DataError(
                    f"{source}, line {numbers[place]}, has {len(row)} fields, and the header "
                    f"{width}: a value with {delimiter!r} in it needs quotation marks"
                )
            rows[place] = (*row, *[""] * width)[:width]
    columns: dict[str, Sequence[Any]] = {}
    for place, name in enumerate(header):
        values = [row[place] for row in itertools.islice(rows, 1, None)]
        if name in columns:
            raise DataError(f"{source} has two columns named {name!r}")
        if name or any(values):
            columns[name or f"unnamed column {place + 1}"] = values
    return Table(source, columns, numbers[1:], decimal_comma=delimiter != ",")


def _rows(
    source: str, lines: list[str], delimiter: str, quoting: Any
) -> tuple[list[int], list[tuple[str, ...]]]:
    """The rows that are neither blank nor a repeat of the header, and their first lines."""
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    numbers: list[int] = []
    rows: list[tuple[str, ...]] = []  # Unlike lists, these cost the garbage collector nothing.
    start = 1
    try:
        for row in map(tuple, reader):
            if "".join(row).strip() and not (rows and row == rows[0]):
                numbers.append(start)
                rows.append(row)
            start = reader.line_num + 1
    except csv.Error:
        raise DataError(f"{source}, line {start}, has an unbalanced quotation mark") from None
    return numbers, rows
