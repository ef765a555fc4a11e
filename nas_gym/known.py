"""Metrics that are known without training, such as a network's size or a zero-cost proxy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask, Task

_SAMPLES = 512  # Architectures among which a value is ranked.
_SLOW_SAMPLES = 64


class Known:
    """Call it with rows of choices, for a row of the metrics in `names` for each.

    It is false if nothing is known. It reaches no score, and costs the search nothing.

    Attributes:
        space: The task's architectures, with those that are over a limit.
        slow: Whether the metrics are computed, and not looked up. Agents then ask about few.
    """

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        self._task = task
        self.names = tuple(names)
        self.space = task.space.without_fidelity
        self.slow = bool(self.names) and not isinstance(task, LookupTask)
        knowable = task.knowable()
        for name in self.names:
            if name not in knowable:
                can = f"only {', '.join(knowable)} can" if knowable else "nothing can"
                raise ArgumentError(f"{name!r} cannot be known without training: here, {can}")

    def limits_of(self, goal: Goal) -> Goal:
        """Return those of a goal's limits that are on these metrics."""
        return Goal(tuple(limit for limit in goal.limits if limit.metric in self.names))

    def __bool__(self) -> bool:
        return bool(self.names)

    def __repr__(self) -> str:
        return f"<Known {', '.join(self.names) or 'nothing'}>"

    def __call__(self, choices: ArrayLike) -> Array:
        """Return NaN for a missing value, and for an invalid architecture. Fidelity is ignored."""
        given = np.asarray(choices)
        sizes = self.space.sizes
        widths = (len(sizes), len(self._task.space.sizes))
        shaped = given.ndim in (1, 2) and given.shape[-1] in widths and given.dtype.kind in "iu"
        rows = np.atleast_2d(given)[:, : len(sizes)]
        if not shaped or (rows < 0).any() or (rows >= sizes).any():
            checks.refuse("choices", f"rows of integers below {sizes.tolist()}", choices)
        rows = np.ascontiguousarray(rows, np.int64)
        values = np.full((len(rows), len(self.names)), np.nan)
        if self.names and (valid := self.space.keys(rows) != INVALID).any():
            values[valid] = self._task.known_metrics(rows[valid], self.names)
        return values if given.ndim == 2 else values[0]

    @cached_property
    def sample(self) -> Array:
        """The fixed architectures among which a value is ranked."""
        return fixed_sample(self.space, _SLOW_SAMPLES if self.slow else _SAMPLES)

    @cached_property
    def _sample_values(self) -> Array:
        return self(self.sample)

    def shares(self, choices: Array) -> Array:
        """Return each value as the share of architectures that have less. A missing one has 0."""
        return shares_among(self(choices), self._sample_values)


def shares_among(values: Array, others: Array) -> Array:
    """Return each value as the share of its column of `others` that is less, or 0 if it is NaN."""
    shares = np.zeros(values.shape)
    for c, column in enumerate(others.T):
        present = column[np.isfinite(column)]
        shares[:, c] = mid_ranks(values[:, c], present) / max(len(present), 1)
    return np.where(np.isfinite(values), shares, 0)


def fixed_sample(space: Space, count: int) -> Array:
    """Return uniform draws that are the same on every call. A shorter sample begins a longer."""
    choices = np.zeros((count, len(space.sizes)), np.int64)
    space.sample(seed_streams(range(count), "known"), np.ones(count, np.bool_), choices)
    return choices
