"""Ranges of numbers. Each is an ordered grid, so every reduction and agent takes it as a list."""

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import ArgumentError

POINTS = 1001
MAX_VALUES = 4096  # Of any choice.


class Ordered(Sequence[Any]):
    """Ascending numbers whose distances matter, on a logarithmic scale if `log` is set."""

    def __init__(self, values: Iterable[float], log: bool = False) -> None:
        self.values = tuple(map(checks.plain, values))
        self.log = checks.flag("log", log)
        numbers = all(isinstance(value, Real) and math.isfinite(value) for value in self.values)
        if not self.values or not numbers or list(self.values) != sorted(self.values):
            checks.refuse("values", "finite numbers in ascending order", self.values)
        _check_ends(type(self).__name__, self.values[0], self.values[-1], log)

    @property
    def positions(self) -> NDArray[np.float64]:
        """Where each value lies, from 0 to 1."""
        scaled = np.log(self.values) if self.log else np.array(self.values, float)
        positions: NDArray[np.float64] = (scaled - scaled[0]) / (scaled[-1] - scaled[0] or 1)
        return positions

    def holds(self, value: object) -> bool:
        """Say whether the range stands for this value, though it may lack it in its list."""
        return value in self.values

    def including(self, values: Iterable[float]) -> Self:
        """Return the range with those values in its list. It must hold each of them."""
        return self

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __iter__(self) -> Iterator[float]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        scale = ", log=True" if self.log else ""
        return f"{type(self).__name__}({self[0]}, {self[-1]}{scale})"


class _Grid(Ordered):
    """Evenly spaced cells, with a value for each."""

    step: float | None = None
    _kind: type = float
    _positions: NDArray[np.float64] | None = None  # Once values have been added.

    @property
    def positions(self) -> NDArray[np.float64]:
        return np.linspace(0, 1, len(self)) if self._positions is None else self._positions

    def holds(self, value: object) -> bool:
        if not isinstance(value, int | float) or isinstance(value, bool):
            return False
        if self.step is not None:
            return value in self.values
        return bool(self[0] <= value <= self[-1] and self._kind(value) == value)

    def including(self, values: Iterable[float]) -> Self:
        added = sorted(set(map(self._kind, values)) - set(self.values))
        indices = np.searchsorted(self.values, added)
        positions = np.interp(added, self.values, self.positions)
        wider = copy.copy(self)
        wider.values = tuple(sorted([*self.values, *added]))
        wider._positions = np.insert(self.positions, indices, positions)
        return wider

    def _take_steps(self, low: float, high: float, log: bool, step: float) -> None:
        if log:
            raise ArgumentError(f"{type(self).__name__} takes a step or log=True, and not both")
        first, last, stride = (Decimal(repr(number)) for number in (low, high, step))
        if (count := int((last - first) / stride) + 1) > MAX_VALUES:
            raise ArgumentError(f"a step of {step} gives {count:,} values, over {MAX_VALUES:,}")
        self.step = step
        super().__init__(self._kind(first + k * stride) for k in range(count))

    def __repr__(self) -> str:
        text = super().__repr__()
        return text if self.step is None else f"{text[:-1]}, step={self.step})"


class Float(_Grid):
    """The numbers from `low` to `high`, such as `Float(1e-5, 0.1, log=True)`.

    The range is cut into 1,001 equal cells, and the roundest number in each stands for it.

    Args:
        low: The lowest value.
        high: The highest value.
        log: Whether the values are evenly spread in their logarithm.
        step: With one, the values are `low`, `low + step` and so on, as far as `high`. Not with
            `log`.
    """

    def __init__(
        self, low: float, high: float, log: bool = False, step: float | None = None
    ) -> None:
        low = checks.number("Float's low", low, -1e300, 1e300)
        high = checks.number("Float's high", high, -1e300, 1e300)
        _check_ends("Float", low, high, log)
        if step is not None:
            self._take_steps(low, high, log, checks.positive("step", step))
            return
        super().__init__(_round_numbers(low, high, log), log)


class Int(_Grid):
    """The integers from `low` to `high`, both included, such as `Int(16, 512, log=True)`.

    Of more than 1,001, the roundest stand for their neighbours. With `log`, small ones are listed
    several times, so that a uniform draw from the list is uniform in the logarithm.

    Args:
        low: The lowest value.
        high: The highest value.
        log: Whether the values are evenly spread in their logarithm.
        step: With one, the values are `low`, `low + step` and so on, as far as `high`. Not with
            `log`.
    """

    _kind = int

    def __init__(self, low: int, high: int, log: bool = False, step: int | None = None) -> None:
        low = checks.integer("Int's low", low, -(2**53), 2**53)
        high = checks.integer("Int's high", high, -(2**53), 2**53)
        _check_ends("Int", low, high, log)
        if step is not None:
            self._take_steps(low, high, log, checks.integer("step", step, 1, 2**53))
            return
        points = high - low + 1
        if log and high > low:
            points = 1 + math.ceil(math.log((high + 0.5) / (low - 0.5)) / math.log1p(1 / high))
        if points > POINTS:
            values = [low, *(_roundest_integer(*c) for c in _inner_cells(low, high, log)), high]
        elif log:
            grid = np.geomspace(low - 0.5, high + 0.5, points)
            values = grid.round().clip(low, high).astype(int).tolist()
        else:
            values = list(range(low, high + 1))
        super().__init__(values, log)


def _check_ends(kind: str, low: float, high: float, log: bool) -> None:
    if low > high:
        raise ArgumentError(f"{kind}({low}, {high}) is empty: low must not be above high")
    if checks.flag("log", log) and low <= 0:
        raise ArgumentError(f"{kind} with log=True must start above 0: {low} has no logarithm")


def _inner_cells(low: float, high: float, log: bool) -> list[tuple[float, float]]:
    """Return the edges of every cell but the two that hold the ends."""
    spaced: Any = np.geomspace if log else np.linspace
    edges = spaced(low, high, 2 * POINTS - 1)[1::2].clip(low, high).tolist()
    return list(itertools.pairwise(edges))


@functools.lru_cache  # A network's function makes its ranges anew whenever it is called.
def _round_numbers(low: float, high: float, log: bool) -> tuple[float, ...]:
    inner = [_roundest(*cell) for cell in _inner_cells(low, high, log)]
    return tuple(sorted({low, *inner, high}))


def _roundest(low: float, high: float) -> float:
    if low <= 0 < high:
        return 0.0
    rounded = (float(f"{(low + high) / 2:.{digits}e}") for digits in range(17))
    return next((value for value in rounded if low <= value < high), low)


def _roundest_integer(low: float, high: float) -> int:
    power = 1 << max(0, math.ceil(low) - 1).bit_length()  # Sizes are often powers of two.
    return power if low <= power < high else round(_roundest(low, high))
