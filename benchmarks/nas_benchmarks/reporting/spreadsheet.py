"""CSV in which text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if _NUMBER.fullmatch(value) else f"'{value}"  # Or it would run as a formula.
    return "" if isinstance(value, float) and math.isnan(value) else value


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
