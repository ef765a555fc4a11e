"""Metrics that are known without training, such as a network's size or a zero-cost proxy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nas_gym import checks
from nas_gym.derived import DerivedSpace
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID, Space, draw_rows
from nas_gym.task import LookupTask, Task

_SAMPLES = 512  # Architectures among which a value is ranked.
_ATTEMPTS = 200  # At a sample that is within the limits.


class Known:
    """Call it with rows of choices, for a row of the metrics in `names` for each.

    It is false if nothing is known. It reaches no score, and costs the search nothing.
    """

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        self._task = task
        self.names = tuple(names)
        self._space = task.space.without_fidelity
        knowable = task.knowable()
        for name in self.names:
            if name not in knowable:
                can = f"only {', '.join(knowable)} can" if knowable else "nothing can"
                raise ArgumentError(f"{name!r} cannot be known without training: here, {can}")

    def __bool__(self) -> bool:
        return bool(self.names)

    def __repr__(self) -> str:
        return f"<Known {', '.join(self.names) or 'nothing'}>"

    def __call__(self, choices: ArrayLike) -> Array:
        """Return NaN for a missing value, and for an invalid architecture. Fidelity is ignored."""
        given = np.asarray(choices)
        sizes = self._space.sizes
        widths = (len(sizes), len(self._task.space.sizes))
        shaped = given.ndim in (1, 2) and given.shape[-1] in widths and given.dtype.kind in "iu"
        rows = np.atleast_2d(given)[:, : len(sizes)]
        if not shaped or (rows < 0).any() or (rows >= sizes).any():
            checks.refuse("choices", f"rows of integers below {sizes.tolist()}", choices)
        rows = np.ascontiguousarray(rows, np.int64)
        values = np.full((len(rows), len(self.names)), np.nan)
        if self.names and (valid := self._space.keys(rows) != INVALID).any():
            values[valid] = self._task.known_metrics(rows[valid], self.names)
        return values if given.ndim == 2 else values[0]

    @cached_property
    def _samples(self) -> list[Array]:
        """For each metric, its values in a fixed sample of architectures, in ascending order."""
        choices = np.zeros((_SAMPLES, len(self._space.sizes)), np.int64)
        streams = seed_streams(range(_SAMPLES), "known")
        self._space.sample(streams, np.ones(_SAMPLES, np.bool_), choices)
        return [np.sort(column[np.isfinite(column)]) for column in self(choices).T]

    def shares(self, choices: Array) -> Array:
        """Return each value as the share of architectures that have less. A missing one has 0."""
        values = self(choices)
        shares = np.zeros(values.shape)
        for c, sample in enumerate(self._samples):
            shares[:, c] = mid_ranks(values[:, c], sample) / max(len(sample), 1)
        return np.where(np.isfinite(values), shares, 0)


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
