"""What the native vector environments have in common."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from nas_gym import checks
from nas_gym.kernels.jit import Array

_MODES = {mode.value: mode for mode in AutoresetMode}


def checked_mode(mode: object) -> AutoresetMode:
    return _MODES[checks.one_of("autoreset_mode", getattr(mode, "value", mode), _MODES)]


def rows_to_reset(options: Mapping[str, Any] | None, count: int, started: bool) -> Array:
    """Return flags for every environment, or those of the option "reset_mask"."""
    rows = (options or {}).get("reset_mask", np.ones(count, np.bool_))
    if not isinstance(rows, np.ndarray) or (rows.shape, rows.dtype) != ((count,), bool):
        checks.refuse("reset_mask", f"an array of {count} booleans", rows)
    if not started and not rows.all():
        raise ResetNeeded("the first reset() must start every environment")
    return np.ascontiguousarray(rows)


def seeds_of(seed: object, rows: Array, started: bool) -> dict[int, int]:
    """Return the seed of each flagged row that gets one. Before the first episode, all do."""
    if isinstance(seed, Sequence | np.ndarray):
        if len(seed) != len(rows):
            checks.refuse("seed", f"an integer or {len(rows)} integers", seed)
        listed = [secrets.randbits(32) if not started and s is None else s for s in seed]
    elif seed is None and started:
        return {}
    else:
        first = secrets.randbits(32) if seed is None else seed
        first = checks.integer("seed", first, 0, checks.MAX_SEED)
        listed = list(range(first, first + len(rows)))
    return {row: listed[row] for row in np.flatnonzero(rows).tolist() if listed[row] is not None}


def final_observations(observation: Any) -> Any:
    """Return a copy, with a dictionary for each row if it is one, as Gymnasium lists them."""
    if type(observation) is not dict:
        return observation.copy()
    rows = zip(*(array.copy() for array in observation.values()), strict=True)
    return np.array([dict(zip(observation, row, strict=True)) for row in rows])
