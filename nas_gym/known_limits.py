"""Spaces in which whatever is over a limit on a known metric is invalid."""

import numpy as np

from nas_gym.derived import DerivedSpace
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.known import Known
from nas_gym.space import INVALID, Space, draw_rows
from nas_gym.task import LookupTask, Task

_ATTEMPTS = 200  # At a sample that is within the limits.


def space_within(task: Task, known: Known, goal: Goal) -> Space:
    """Return the task's space, in which whatever is over a limit on a known metric is invalid."""
    limits = Goal(tuple(limit for limit in goal.limits if limit.metric in known.names))
    if not limits:
        return task.space
    fidelity = task.space.fidelity
    listing = task.listing() if isinstance(task, LookupTask) else None
    listed = None if listing is None else fidelity.architectures(listing[0])
    within = _WithinLimits(task.space.without_fidelity, Known(task, limits.names), limits, listed)
    return FidelitySpace(within, fidelity.levels, fidelity.carries_on) if fidelity else within


class _WithinLimits(DerivedSpace):
    """Another space, less what is over the limits. A valid architecture keeps its key."""

    def __init__(self, base: Space, known: Known, limits: Goal, listed: Array | None) -> None:
        super().__init__(base)
        self._known = known
        self._limits = limits
        self._listed = base.listed() if listed is None else listed
        if self._listed is not None:
            self._listed = self._listed[limits.feasible(known(self._listed))]
            if not len(self._listed):
                raise ArgumentError(f"no architecture meets the limit {limits.protocol['limit']}")

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self.base.identify(choices, rows, keys)
        if len(valid := np.flatnonzero(keys != INVALID)):
            keys[valid[~self._limits.feasible(self._known(choices[valid]))]] = INVALID

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._listed is None:
            self._draw_until_valid(self.base.sample, _ATTEMPTS, streams, rows, choices)
        else:
            draw_rows(self._listed, streams, rows, choices)

    def listed(self) -> Array | None:
        return self._listed
