"""The variables of a function that loops over `trial.epochs`, which a checkpoint must not miss."""

import zlib
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from nas_gym.trials.checkpoints import has_state, without_arrays

_MOST_ITEMS = 10_000  # Of a container or an array whose contents are compared.


class LoopVariables:
    """Those that have a value as the loop begins.

    Attributes:
        kept: The objects that were given, and then the others whose state can be kept.
    """

    def __init__(self, frame: FrameType, given: Sequence[object]) -> None:
        self._frame = frame
        code = frame.f_code
        values = frame.f_locals
        names = [name for name in (*code.co_varnames, *code.co_cellvars) if name in values]
        stateful = [values[name] for name in names if has_state(values[name])]
        self.kept = list({id(each): each for each in (*given, *stateful)}.values())
        self._before = {name: self._summary(values[name]) for name in names}

    def changed(self) -> list[str]:
        """Return the names of those that have changed, and that no checkpoint could restore."""
        values = self._frame.f_locals
        still_there = (name for name in self._before if name in values)
        return [name for name in still_there if self._summary(values[name]) != self._before[name]]

    def _summary(self, value: Any) -> object:
        if isinstance(value, str | int | float | np.generic | None):
            return repr(value)
        if any(value is each for each in self.kept):
            return id(value)
        if isinstance(value, list | dict | set):
            return id(value), len(value), len(value) > _MOST_ITEMS or repr(without_arrays(value))
        if isinstance(value, np.ndarray):
            return id(value), zlib.crc32(value.flat[:_MOST_ITEMS].tobytes())
        is_tensor = type(value).__module__.startswith("torch") and hasattr(value, "is_inference")
        return id(value), is_tensor and not value.is_inference() and value._version
