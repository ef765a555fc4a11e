"""A measured quantity with its interval, how it is printed, and a paper's claim about it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Tables = dict[str, list[dict[str, str]]]  # Rows, by the table's title.
# The mark of each caution, and its footnote.
FOOTNOTES = {
    "skewed": ("†", "A few values lie far from the rest, so the interval may be too narrow."),
    "tied": ("‡", "Most values are equal, so the interval may be too narrow."),
    "constant": ("§", "All values are equal, so there is no interval."),
}
Says = Literal["better", "equal", "worse", "no better", "no worse"]


def number(value: float | None, digits: int = 6) -> str:
    """Return the value with that many significant digits, whatever its size."""
    return "-" if value is None or math.isnan(value) else f"{value + 0.0:.{digits}g}"


def digits_for(values: Iterable[float | None], fewest: int = 6) -> int:
    """Return the fewest digits, or as many more as it takes to show that values differ."""
    distinct = {number(value, 13): value for value in values}.values()
    return next(
        d for d in range(fewest, 14) if len({number(v, d) for v in distinct}) == len(distinct)
    )


def _leading(value: float) -> int:
    """Return the power of ten of the first digit."""
    return math.floor(math.log10(abs(value)))


def _down_to(value: float, power: int, scientific: bool) -> str:
    """Return the value, with 10**power as its last digit."""
    value = round(value, -power) + 0.0
    if not scientific:
        return f"{value:.{max(0, -power)}f}"
    return f"{value:.{max(0, _leading(value) - power)}e}" if value else "0"


@dataclass(frozen=True)
class Estimate:
    """A value and its interval, which is NaN if there is none. It unpacks as those three."""

    value: float
    low: float = math.nan
    high: float = math.nan
    caution: str = ""  # "skewed" or "tied", if the sample is such that the interval may mislead.

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    @property
    def _arm(self) -> float:
        return max(self.high - self.value, self.value - self.low)

    def last_digit(self, brief: bool = False) -> int | None:
        """Return the power of ten of the last digit that matters: the second of the half-width."""
        if not 0 < self._arm < math.inf:
            return None
        size = max(abs(self.low), abs(self.high))
        unsure = min(self._arm, size if brief else size / 5)
        return math.floor(math.log10(max(unsure, size * 1e-13))) - 1

    def text(self, digits: int = 4, brief: bool = False, power: int | None = None) -> str:
        """`digits` is for a value with no interval. A brief text has only the longer arm."""
        own = self.last_digit(brief)
        caution = "constant" if self.caution and self.low == self.high else self.caution
        note = FOOTNOTES[caution][0] if caution else ""
        if own is None and (power is None or not 1e-4 <= abs(self.value) < 1e7):
            return number(self.value, digits) + note
        scientific = not 1e-4 <= max(abs(self.low), abs(self.high)) < 1e7
        if own is None:  # The digits of the values beside it.
            return _down_to(self.value, min(power or 0, _leading(self.value)), False) + note
        last = own if power is None else power
        value, low, high, arm = (_down_to(x, last, scientific) for x in (*self, self._arm))
        return (f"{value} ± {arm}" if brief else f"{value} [{low}, {high}]") + note


class Best(str):
    """A cell of a table that is the best of its kind, or cannot be told from the best."""


def naming_the_best(rows: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    """Return the rows with the names of their marked columns, for formats without bold type."""
    marked = [", ".join(k for k, cell in row.items() if isinstance(cell, Best)) for row in rows]
    pairs = zip(rows, marked, strict=True)
    return [row | {"best": names} for row, names in pairs] if any(marked) else list(rows)


@dataclass(frozen=True)
class Claim:
    """What a paper `says` of a difference. A difference counts only beyond the `margin`."""

    text: str
    measure: str
    estimate: Estimate
    says: Says
    margin: float
    # Each reading of the paper that was picked for its result, with the claim under another one.
    readings: "tuple[tuple[str, Claim], ...]" = ()

    def __repr__(self) -> str:
        return f"<Claim {self.text!r}, {self.measure}: {self.figure}, {self.verdict}>"

    @property
    def _possible(self) -> set[str]:
        """Where the interval reaches. One with no width, as when all runs tie, tells nothing."""
        _, low, high = self.estimate
        margin = self.margin
        reach = {
            "better": high > margin,
            "equal": low <= margin and high >= -margin,
            "worse": low < -margin,
        }
        return {name for name, reached in reach.items() if reached or not low < high}

    @property
    def difference(self) -> str:
        """Better, equal, worse or inconclusive."""
        first, *others = self._possible
        return "inconclusive" if others else first

    @property
    def verdict(self) -> str:
        """It holds if the whole interval is where the paper says, and fails if none of it is."""
        sides = {"no better": {"equal", "worse"}, "no worse": {"equal", "better"}}
        said = sides.get(self.says, {self.says})
        if self._possible <= said:
            return "holds"
        return "inconclusive" if self._possible & said else "does not hold"

    @property
    def figure(self) -> str:
        return self.estimate.text()

    @property
    def depends_on(self) -> str:
        return ". ".join(f"{text}: {c.figure}, {c.verdict}" for text, c in self.readings)

    def unless(self, reading: str, other: "Claim") -> "Claim":
        """Return this claim, with what it would be under another reading."""
        return replace(self, readings=(*self.readings, (reading, other)))

    def to_dict(self) -> dict[str, Any]:
        effect, low, high = (x if math.isfinite(x) else None for x in self.estimate)
        return {
            "claim": self.text,
            "measure": self.measure,
            "value": self.figure,
            "verdict": self.verdict,
            "says": self.says,
            "difference": self.difference,
            "margin": self.margin,
            "effect": effect,
            "low": low,
            "high": high,
            "depends_on": self.depends_on,
        }
