"""Reading users' tables: CSV, TSV, JSON (each gzipped or not) and Parquet."""

import gzip
import io
import itertools
import json
import math
import os
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.data.columns import MAX_BYTES, UNNAMED, Column, Lines, Table, as_text, tables_of
from nas_gym.data.delimited import read_delimited
from nas_gym.errors import DataError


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


def read_table(
    path: Path,
    wanted: Iterable[str],
    encoding: str = "utf-8",
    legacy: int = 0,
    nested: bool = False,
) -> Table:
    """`wanted` names the columns that the caller will ask for, by which the header is known.

    With `nested`, each key of an object within a row is a column, such as config/rate. `legacy`
    is an earlier format of run folders: quotation marks between tabs are read as they were then.
    """
    (table,) = read_chunks(path, wanted, encoding, None, legacy=legacy, nested=nested)
    return _without_empty_columns(table)


def delimited(source: str, text: str, wanted: Iterable[str]) -> Table:
    (table,) = read_delimited(source, partial(io.StringIO, text, newline=""), wanted, None)
    return _without_empty_columns(table)


def _without_empty_columns(table: Table) -> Table:
    kept = {k: v for k, v in table.columns.items() if not k.startswith(UNNAMED) or any(v)}
    return replace(table, columns=kept)


def read_chunks(
    path: Path,
    wanted: Iterable[str],
    encoding: str = "utf-8",
    rows: int | None = 2000,
    keep_blank: bool = False,
    legacy: int = 0,
    nested: bool = False,
) -> Iterator[Table]:
    """A file of any size, some rows at a time. `keep_blank` keeps blank rows and repeated headers.

    Every chunk has the same columns, so those with neither name nor values are there too.
    """
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    lines = partial(read_lines, path, encoding, math.inf if rows else MAX_BYTES)
    if kind in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is a spreadsheet: save it as UTF-8 CSV")
    if kind == ".zip":
        raise DataError(f"{path} is a zip archive: unpack it")
    if kind in (".parquet", ".pq"):
        tables = _parquet(path, rows, nested)
    elif kind in (".jsonl", ".ndjson", ".json"):
        tables = _json(str(path), lines, rows, nested)
    else:
        tables = read_delimited(str(path), lines, wanted, rows, keep_blank, legacy)
    if (first := next(tables, None)) is None or not first.lines:
        raise DataError(f"{path} has no rows")
    yield first
    yield from tables


def _parquet(path: Path, size: int | None, nested: bool) -> Iterator[Table]:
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

    def columns_of(name: str, values: Any) -> Iterator[tuple[str, Column]]:
        if nested and pyarrow.types.is_struct(values.type):
            for field, inner in zip(values.type, values.flatten(), strict=True):
                yield from columns_of(f"{name}/{field.name}", inner)
        else:
            yield name, column_of(values)

    try:
        with path.open("rb") as file:
            stored = pyarrow.parquet.ParquetFile(file)
            start = 1
            parts = stored.iter_batches(size) if size else [stored.read()]
            for part in parts:
                if not part.num_rows:
                    continue
                columns = {
                    inner: column
                    for name, values in zip(part.column_names, part.columns, strict=True)
                    if not name.startswith("__index_level_")  # The row numbers that pandas leaves.
                    for inner, column in columns_of(name, values)
                }
                yield Table(str(path), columns, range(start, start + part.num_rows))
                start += part.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}") from None


def _flattened(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= (
            _flattened(value, f"{prefix}{key}/") if type(value) is dict else {prefix + key: value}
        )
    return flat


def _json(source: str, lines: Lines, size: int | None, nested: bool) -> Iterator[Table]:
    def read() -> Iterator[tuple[int, dict[str, Any]]]:
        objects = _json_objects(source, lines)
        return ((number, _flattened(row)) for number, row in objects) if nested else objects

    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(as_text(value))
        return str(value) if isinstance(value, dict) else value

    held = None if size else list(read())
    names = list({key: 0 for _, row in held or read() for key in row})
    if len(names) > 1000:
        raise DataError(f"{source} has over 1,000 different keys")
    objects = held or read()
    rows = ((number, [cell(row.get(name)) for name in names]) for number, row in objects)
    return tables_of(Table(source, {}, ()), names, rows, size)


def _json_objects(source: str, lines: Lines) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield those of JSON Lines, or of one array. Numbers stay as they are written."""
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
