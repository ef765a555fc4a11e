"""Argument checks. Each error names the argument and what it accepts."""

import math
import os
import reprlib
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from nas_gym.errors import ArgumentError

MAX_SEED = 2**64 - 1  # Minari draws seeds of 64 bits.


def refuse(name: str, accepted: str, value: object) -> NoReturn:
    raise ArgumentError(f"{name} must be {accepted}, not {reprlib.repr(value)}")


def integer(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        refuse(name, f"an integer from {low} to {high:,}", value)
    return int(value)


def number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and low <= (result := float(value)) <= high and math.isfinite(result)):  # type: ignore[arg-type]
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        refuse(name, f"a finite number {span}", value)
    return result


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        refuse(name, "a finite number above 0", value)
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, "True or False", value)
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        refuse(name, "a non-empty string", value)
    return value


def plain(value: object) -> Any:
    """The built-in equivalent of a path or a NumPy scalar."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def plain_throughout(value: object) -> Any:
    if type(value) is dict:
        return {key: plain_throughout(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(plain_throughout, value))
    return list(map(plain_throughout, value)) if type(value) is list else plain(value)


def one_of(name: str, value: object, accepted: Collection[str]) -> str:
    if not isinstance(value, str) or value not in accepted:
        refuse(name, "one of " + ", ".join(map(repr, accepted)), value)
    return value


def known_keys(owner: str, given: Iterable[str], accepted: Collection[str]) -> None:
    for key in given:
        if key not in accepted:
            raise ArgumentError(
                f"{owner} takes no {key!r}; it accepts {', '.join(accepted) or 'nothing'}"
            )


def simple(value: object) -> bool:
    """Whether JSON gives the value back as good as it was."""
    if isinstance(value, list | tuple):
        return all(map(simple, value))
    return isinstance(plain(value), str | int | float | None)
