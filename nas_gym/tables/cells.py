"""What the texts of a table mean: measurements, durations and the values of choices."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from nas_gym.data.columns import Table
from nas_gym.kernels.jit import Array

Selection: TypeAlias = Array | slice  # Of a table's rows.
EVERY = slice(None)
_UNMEASURED = {"", "-", "none", "null", "na", "<na>", "nat"}  # Besides NaN and infinity.
_UNSET = _UNMEASURED | {"nan", "n/a"}
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")  # Or three decimals: who can say?
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_WORD = re.compile(r"[^\W\d](?!.*\d[.,]\d).*")  # Not tensor(0.9).
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_SECONDS |= dict.fromkeys(("d", "day", "days"), 86_400)
_AMOUNT = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})(?![a-z]),? ?")
_DURATION = re.compile(rf"(?:{_AMOUNT.pattern})*(?P<clock>\d+:\d\d:\d\d(?:\.\d+)?)?")


class Cells:
    """A table's columns as numbers. `decimal` is the decimal mark, if the user named one.

    Otherwise the `measured` columns, which hold only numbers, show which marks the file uses.
    The values of the columns in `names` are names, even if they look like numbers.
    """

    def __init__(
        self,
        table: Table,
        measured: Iterable[str],
        decimal: str | None,
        names: Collection[str] = (),
    ) -> None:
        self._names = names
        self._table = table
        self._decimal = decimal
        self._measured = list(measured)
        self._known: dict[str, bool] = {}

    def _shows(self, mark: str) -> bool:
        """Say whether some measurement has this mark where it cannot be one of thousands."""
        if mark not in self._known:
            pattern = _COMMA if mark == "," else _POINT
            columns = self._table.columns
            # A column that Python can read has no comma.
            names = [k for k in self._measured if mark == "." or columns[k].floats is None]
            texts = (text for name in names for text in columns[name].written())
            marked = (text.strip() for text in texts if mark in text)
            found = any(pattern.fullmatch(t) and not _THOUSANDS.fullmatch(t) for t in marked)
            self._known[mark] = found
        return self._known[mark]

    def _commas(self) -> bool:
        """Say whether the file is one of decimal commas, as semicolons suggest."""
        return (self._shows(",") or self._table.delimiter == ";") and not self._shows(".")

    def _number(self, text: str) -> float | None:
        """Return None if it is no number, or might be either of two."""
        text = text[1:] if text.startswith("'-") else text  # MLflow's page so guards a minus sign.
        if self._decimal:
            other = ".,".replace(self._decimal, "")
            text = text.replace(other, "") if _GROUPED[self._decimal].fullmatch(text) else text
            text = text.replace(",", ".") if self._decimal == "," else text
        elif "," in text:
            if _THOUSANDS.fullmatch(text) and not self._commas():
                return None
            text = text.replace(",", ".")
        elif self._shows(",") and _THOUSANDS.fullmatch(text) and not self._shows("."):
            return None
        try:
            return float(text)
        except ValueError:
            return None

    def numbers(self, name: str, rows: Selection = EVERY, durations: bool = False) -> Array:
        """A column of measurements, with NaN where there is none. Durations become seconds."""
        column = self._table.columns[name]
        if column.floats is not None and self._decimal != "," and not self._shows(","):
            return _finite(column.floats[rows])  # Nearly every column is this plain.
        texts, codes = column.distinct(rows)
        numbers = np.full(len(texts), math.nan)
        for index, text in enumerate(map(str.strip, texts)):
            number = self._number(text)
            if number is None and text.lower() not in _UNMEASURED:
                number = _seconds(text) if durations else None
                if number is None:
                    row = self.row(rows, codes == index)
                    raise self._table.complain(name, row, self._fault(text))
            numbers[index] = math.nan if number is None else number
        return _finite(numbers[codes])

    def _fault(self, text: str) -> str:
        if not self._decimal and any(pattern.fullmatch(text) for pattern in _GROUPED.values()):
            return "may have a mark of thousands: set decimal to the decimal mark, '.' or ','"
        return "is not a number"

    def row(self, rows: Selection, mask: Array) -> int:
        """Return where in the table the first flagged one of the rows is."""
        return int(np.arange(len(self._table.lines))[rows][mask.argmax()])

    def categories(self, name: str, rows: Selection = EVERY) -> tuple[list[Any], Array]:
        """Return the `meanings` of a choice, whose last row must not be a spreadsheet's summary."""
        values, codes = self.meanings(name, rows)
        last = codes == codes[-1]
        if str(values[codes[-1]]).lower() in ("total", "average") and last.sum() == 1:
            row = self.row(rows, last)
            raise self._table.complain(name, row, "looks like a summary: remove that row")
        return values, codes

    def meanings(self, name: str, rows: Selection = EVERY) -> tuple[list[Any], Array]:
        """Return a column's values in order, and the index of each row's.

        Either all are names, or all are numbers but those that say there is none, such as a blank.
        """
        texts, codes = self._table.columns[name].distinct(rows)
        texts = list(map(str.strip, texts))
        if name in self._names:
            return _ordered(texts, codes)
        numbers = self._as_numbers([text for text in texts if text.lower() not in _UNSET])
        return _ordered([numbers.get(text, text) for text in texts], codes)

    def are_equal(self, first: str, second: str) -> bool:
        """Say whether two columns have the same value in every row."""
        ours, theirs = map(self.meanings, (first, second))
        return ours[0] == theirs[0] and np.array_equal(ours[1], theirs[1])

    def has_words(self, name: str) -> bool:
        """Say whether a column has values such as "adam", which no measurement is."""
        texts = map(str.strip, self._table.columns[name].first_distinct(50))
        return any(_WORD.fullmatch(t) and t.lower() not in _UNSET | {"inf"} for t in texts)

    def lookalikes(self, values: Iterable[object]) -> tuple[str, str] | None:
        """Two names among a choice's values of which one may be a slip for the other."""
        seen: dict[str | float, str] = {}
        for text in (value for value in values if isinstance(value, str)):
            number = self._number_of_choice(text)
            spelling = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            first = seen.setdefault(spelling if number is None else number, text)
            if first != text:
                return first, text
        return None

    def _number_of_choice(self, text: str) -> float | None:
        # Beside decimal points, a comma makes a list, as in 64,10.
        if "," in text and not (
            self._decimal or self._commas() or (self._table.decimal_comma and not self._shows("."))
        ):
            return None
        number = None if _coded(text) else self._number(text)
        return number if number is not None and abs(number) < 2**53 else None

    def _as_numbers(self, texts: list[str]) -> Mapping[str, float]:
        """Nothing, unless each is a number and no two that may differ would become one."""
        numbers: dict[str, float] = {}
        spellings: dict[float, str] = {}
        for text in texts:
            if (number := self._number_of_choice(text)) is None:
                return {}
            other = spellings.setdefault(number, text)
            if other != text and not self._decimal and _may_differ(number, text, other):
                return {}
            numbers[text] = int(number) if number.is_integer() else number
        return numbers


class LegacyCells(Cells):
    """As they were read for run folders of format 1."""

    def _number(self, text: str) -> float | None:
        try:
            return float(text.replace(",", ".") if self._table.decimal_comma else text)
        except ValueError:
            return None

    def categories(self, name: str, rows: Selection = EVERY) -> tuple[list[Any], Array]:
        texts, codes = self._table.columns[name].distinct(rows)
        texts = list(map(str.strip, texts))
        numbers = [x for x in map(self._number, texts) if x is not None and abs(x) < 2**53]
        if len(numbers) < len(texts) or any(map(_coded, texts)):
            return _ordered(texts, codes)
        return _ordered([int(x) if x.is_integer() else x for x in numbers], codes)


def _may_differ(number: float, *texts: str) -> bool:
    """10 and 10.0 are one number, but 64,10 and 64,100 may be lists, 3.1 and 3.10 versions, and
    1,000 may not be 1."""
    if number.is_integer():
        return any("," in text and _THOUSANDS.fullmatch(text) for text in texts)
    return len({text.rstrip("0") for text in texts}) == 1


def _coded(text: str) -> bool:
    """Codes such as 007 and 1_2 are names, though Python would read them as numbers."""
    return "_" in text or (text[:1] == "0" and text[1:2].isdigit())


def _ordered(meanings: list[Any], codes: Array) -> tuple[list[Any], Array]:
    values = sorted(set(meanings), key=lambda value: (not isinstance(value, str), value))
    indices = {value: index for index, value in enumerate(values)}
    return values, np.array([indices[value] for value in meanings], np.int32)[codes]


def _finite(numbers: Array) -> Array:
    return np.where(np.isinf(numbers), math.nan, numbers)


def _seconds(text: str) -> float | None:
    """Of "7.6s", "1h 2m 3s", "0:01:02", "0 days 00:01:02.5" or "P0DT0H1M2.5S"."""
    text = re.sub(r"^p(\d+d)?t", r"\1", " ".join(text.lower().split()))
    if not (found := _DURATION.fullmatch(text)):
        return None
    clock = map(float, (found["clock"] or "0:0:0").split(":"))
    amounts = [float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(text)]
    return math.fsum([*amounts, *(x * unit for x, unit in zip(clock, (3600, 60, 1), strict=True))])
