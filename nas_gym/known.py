"""Metrics that are known without training, such as a network's size or a zero-cost proxy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace, without_fidelity
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.space import INVALID, Space, draw_rows
from nas_gym.task import LookupTask, Task

_SAMPLES = 512  # Architectures among which a value is ranked.
_REDRAWS = 200  # Of a sample that is over a limit.


class Known:
    """Call it with rows of choices, for a row of the metrics in `names` for each.

    It is false if nothing is known. It reaches no score, and costs the search nothing.
    """

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        self._task = task
        self.names = tuple(names)
        self._space = without_fidelity(task.space)
        knowable = task.knowable()
        for name in self.names:
            if name not in knowable:
                can = f"only {', '.join(knowable)} can" if knowable else "nothing can"
                raise ArgumentError(f"{name!r} cannot be known without training: here, {can}")

    def __bool__(self) -> bool:
        return bool(self.names)

    def __repr__(self) -> str:
        return f"<Known {', '.join(self.names) or 'nothing'}>"

    def __call__(self, choices: Any) -> Array:
        """Return NaN for a missing value, and for an invalid architecture. Fidelity is ignored."""
        given, sizes = np.asarray(choices), self._space.sizes
        widths = (len(sizes), len(self._task.space.sizes))
        shaped = given.ndim in (1, 2) and given.shape[-1] in widths and given.dtype.kind in "iu"
        if not shaped or not np.all(
            (given[..., : len(sizes)] >= 0) & (given[..., : len(sizes)] < sizes)
        ):
            checks.refuse("choices", f"rows of integers below {sizes.tolist()}", choices)
        rows = np.ascontiguousarray(np.atleast_2d(given)[:, : len(sizes)], np.int64)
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
        for c, ordered in enumerate(self._samples):
            below = ordered.searchsorted(values[:, c]) + ordered.searchsorted(values[:, c], "right")
            shares[:, c] = below / max(2 * len(ordered), 1)
        return np.where(np.isfinite(values), shares, 0)


def space_within(task: Task, known: Known, goal: Goal) -> Space:
    """Return the task's space, in which whatever is over a limit on a known metric is invalid."""
    limits = Goal(tuple(limit for limit in goal.limits if limit.metric in known.names))
    if not limits:
        return task.space
    space = task.space
    listing = task.listing() if isinstance(task, LookupTask) else None
    base = without_fidelity(space)
    within = _WithinLimits(base, Known(task, limits.names), limits, listing and listing[0])
    if isinstance(space, FidelitySpace):
        return FidelitySpace(within, space.levels, space.carries_on)
    return within


class _WithinLimits(Space):
    """Another space, less what is over the limits. A valid architecture keeps its key."""

    def __init__(self, whole: Space, known: Known, limits: Goal, listed: Array | None) -> None:
        super().__init__(whole.choices)
        self._whole = whole
        self._known = known
        self._limits = limits
        self.snaps = whole.snaps
        self._listed = None
        if listed is not None:
            listed = np.ascontiguousarray(listed[:, : len(self.sizes)])
            self._listed = listed[limits.feasible(known(listed))]
            if not len(self._listed):
                raise ArgumentError(f"no architecture meets the limit {limits.protocol['limit']}")

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self._whole.identify(choices, rows, keys)
        if len(valid := np.flatnonzero(keys != INVALID)):
            keys[valid[~self._limits.feasible(self._known(choices[valid]))]] = INVALID

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._listed is not None:
            draw_rows(self._listed, streams, rows, choices)
            return
        keys = np.empty(len(rows), np.int64)
        for _ in range(_REDRAWS):
            self._whole.sample(streams, rows, choices)
            self.identify(choices, rows, keys)
            if not (rows := rows & (keys == INVALID)).any():
                return

    def listed(self) -> Array | None:
        return self._listed

    def snap(self, choices: Array, rows: Array) -> None:
        self._whole.snap(choices, rows)

    def _merged(self, choices: Array) -> Array:
        return self._whole._merged(choices)

    def canonical(self, choices: Array) -> Array:
        return self._whole.canonical(choices)

    def features(self, choices: Array) -> list[Array]:
        return self._whole.features(choices)

    def graph(self, choices: Array) -> dict[str, Array]:
        return self._whole.graph(choices)

    def paths(self, choices: Array) -> Array | None:
        return self._whole.paths(choices)

    def switches(self) -> Any:
        return self._whole.switches()
