"""CSV and its kin: which delimiter a file has, where its header is, and its rows."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nas_gym.data.columns import (
    HEADER_ADVICE,
    MAX_BYTES,
    UNNAMED,
    Lines,
    Rows,
    Table,
    folded,
    tables_of,
)
from nas_gym.errors import DataError

_DELIMITERS = ",;\t|"


def read_delimited(
    source: str,
    lines: Lines,
    wanted: Iterable[str],
    size: int | None,
    keep_blank: bool = False,
    legacy: int = 0,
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
        yield from tables_of(Table(source, {}, (), delimiter), header, rows, size)
    except DataError:
        if named or not wanted:
            raise
        raise DataError(f"{source} has no column {wanted[0]!r}. {HEADER_ADVICE}") from None


def _delimiter(source: str, lines: Lines, wanted: Iterable[str]) -> tuple[str, bool]:
    """The one that splits the first line into the wanted names, and whether it has any of them.

    Failing that, it is a tab in a .tsv file, and otherwise the one that gives the most fields.
    """
    names = set(map(folded, wanted))
    tabs = ".tsv" in Path(source.lower()).suffixes

    def fit(line: str, delimiter: str) -> tuple[int, bool, int]:
        fields = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        found = len(names.intersection(map(folded, fields)))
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


def _quoted_between_tabs(source: str, lines: Lines, legacy: int) -> bool:
    """Spreadsheets quote values between tabs, and programs seldom do.

    Quotation marks are text if they would join lines that are each a whole row, or if they do not
    balance in a file of such lines.
    """
    if not any('"' in line for line in lines()):
        return True
    header = next(line for line in lines() if line.strip())
    least = header.rstrip().count("\t")
    most = header.count("\t")

    def whole(line: str) -> bool:
        fits = least <= line.count("\t") and line.rstrip().count("\t") <= most
        return fits or not line.strip()

    if legacy == 1 and any(line.count("\t") != most for line in lines() if line.strip()):
        return True
    parsed, raw = itertools.tee(lines())
    reader = _reader(parsed, "\t")
    end = 0
    joins = ""
    breaks = False
    try:
        for row in reader:
            span = list(itertools.islice(raw, reader.line_num - end))
            start = end + 1
            if (end := reader.line_num) > start:
                breaks |= not most or not all(map(whole, span))
                if not joins and any("\t" in value for value in row):
                    joins = f"lines {start} to {end}"
    except csv.Error:
        return not all(map(whole, lines()))
    if joins and breaks and not legacy:
        raise DataError(
            f"{source}: quotation marks may or may not make one row of {joins}. Remove them if "
            "those are rows of their own, and otherwise save the file as CSV"
        )
    return breaks or not joins


def _rows(source: str, lines: Iterable[str], delimiter: str, quoted: bool, blank: bool) -> Rows:
    """The header, then rows of its width. Only with `blank` may they be empty, or the header."""
    reader = _reader(lines, delimiter, quoted)
    header = None
    start = 1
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
