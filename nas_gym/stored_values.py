"""Names for the values of choices, such as functions, that JSON cannot hold."""

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from nas_gym.choices import first_indices


def stored_name(value: Any) -> Any:
    """Return the value as JSON gives it back, or else a name that is the same in every process."""
    if type(value) in (str, int) or (type(value) is float and math.isfinite(value)):
        return value
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return getattr(value, "__name__", None) or _text(value)


def storable(values: Sequence[Any]) -> list[Any]:
    """Return a name for each value. Where different values would share one, as lambdas do, each
    gets a mark that follows from what it is, so that a change in their order shows."""
    names = list(map(stored_name, values))
    if all(name is value for name, value in zip(names, values, strict=True)):
        return names
    firsts = first_indices(values)
    for mark in (lambda k: mark_of(values[k]), str):
        counts = Counter(repr(names[k]) for k in set(firsts))
        names = [
            f"{name}#{mark(k)}" if counts[repr(name)] > 1 and name is not values[k] else name
            for k, name in zip(firsts, names, strict=True)
        ]
    return names


def mark_of(value: object) -> str:
    """Return five characters that follow from a function's code, or an object's attributes."""
    return f"{zlib.crc32(_state(value).encode()):08x}"[:5]


def _text(value: object) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))


def _state(value: Any, depth: int = 4) -> str:
    parts: Sequence[Any] = ()
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, [_state(c, depth) for c in value.co_consts]])
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_text, value)))
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif hasattr(value, "__closure__"):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, *held, getattr(value, "__self__", None)]
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict) or (hasattr(value, "__dict__") and not isinstance(value, type)):
        parts = list((value if isinstance(value, dict) else vars(value)).items())
    inner = [_state(part, depth - 1) for part in parts] if depth else []
    return repr([type(value).__name__, inner or _text(value)])
