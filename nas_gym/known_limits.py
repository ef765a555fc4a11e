"""Spaces in which whatever is over a limit on a known metric is invalid."""

import math
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from nas_gym.derived import DerivedSpace
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.known import Known, fixed_sample
from nas_gym.space import INVALID, Space, draw_rows, uniform_draws
from nas_gym.task import LookupTask, Task

_ATTEMPTS = 200  # At a sample of a table that is within the limits.
_BLOCKS = (8, 56, 448)  # The attempts at a sample of a slow space are drawn in blocks.
_BLENDS = 32  # The attempts after those, each nearer to an architecture within the limits.
_PROBES = 512  # The most architectures that are drawn before a limit is refused...
_ALL_PROBED = 2048  # ...unless the space has no more than this, and all are tried.


def space_within(task: Task, known: Known, goal: Goal) -> Space:
    """Return the task's space, in which whatever is over a limit on a known metric is invalid."""
    limits = known.limits_of(goal)
    if not limits:
        return task.space
    fidelity = task.space.fidelity
    limited = Known(task, limits.names)
    within: Space
    if isinstance(task, LookupTask):
        listing = task.listing()
        listed = known.space.listed() if listing is None else fidelity.architectures(listing[0])
        within = _LookedUp(limited, limits, listed)
    else:
        within = SlowLimits(limited, limits)
    return FidelitySpace(within, fidelity.levels, fidelity.carries_on) if fidelity else within


class _WithinLimits(DerivedSpace):
    """Another space, less what is over the limits. A valid architecture keeps its key."""

    def __init__(self, known: Known, limits: Goal) -> None:
        super().__init__(known.space)
        self.known = known
        self.limits = limits

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self.base.identify(choices, rows, keys)
        if len(valid := np.flatnonzero(keys != INVALID)):
            keys[valid[~self.limits.feasible(self.known(choices[valid]))]] = INVALID


class _LookedUp(_WithinLimits):
    """The metrics are in a table, so every architecture can be checked at the start."""

    def __init__(self, known: Known, limits: Goal, listed: Array | None) -> None:
        super().__init__(known, limits)
        self._listed = listed
        if listed is not None:
            metrics = known(listed)
            self._listed = listed[limits.feasible(metrics)]
            if not len(self._listed):
                _refuse(limits, metrics)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._listed is None:
            self._draw_until_valid(self.base.sample, _ATTEMPTS, streams, rows, choices)
        else:
            draw_rows(self._listed, streams, rows, choices)

    def listed(self) -> Array | None:
        return self._listed


class SlowLimits(_WithinLimits):
    """The metrics come from slow functions, so nothing is checked before it is needed."""

    def __init__(self, known: Known, limits: Goal) -> None:
        super().__init__(known, limits)
        self.slow = True
        self._example = _Probe(known, limits).find_example()
        self._over: set[int] = {INVALID}  # Keys that need no second look.

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        for row in np.flatnonzero(rows):
            rng = np.random.default_rng(int(streams[row]))
            streams[row] = rng.integers(2**64, dtype=np.uint64)
            choices[row] = self._first_within(self._attempts(rng))

    def _attempts(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield blocks of uniform draws, and then draws that have ever more of the example."""
        for count in _BLOCKS:
            yield uniform_draws(self.base, rng, count)
        blends = uniform_draws(self.base, rng, _BLENDS)
        of_example = np.arange(_BLENDS)[:, None] / _BLENDS
        yield np.where(rng.random(blends.shape) < of_example, self._example, blends)

    def _first_within(self, blocks: Iterator[Array]) -> Array:
        for block in blocks:
            for index, key in enumerate(self.base.keys(block).tolist()):
                if key in self._over:
                    continue
                choices: Array = block[index]
                if self.limits.feasible(self.known(choices[None])).item():
                    return choices
                self._over.add(key)
        return self._example

    def listed(self) -> None:
        return None


class _Probe:
    """Looks for one architecture within the limits, and asks about no more than that takes."""

    def __init__(self, known: Known, limits: Goal) -> None:
        self._known = known
        self._space = known.space
        self._limits = limits
        self._tried: dict[int, Array] = {}  # By key, the metrics.
        self._nearest: Array = known.sample[0]  # To the limits.
        self._excess = math.inf

    def find_example(self) -> Array:
        """Return it, or refuse the limits."""
        for choices in self._candidates():
            key = self._space.keys(choices[None]).item()
            if key == INVALID or key in self._tried:
                continue
            metrics = self._known(choices[None])
            if self._limits.feasible(metrics).item():
                return choices
            self._tried[key] = metrics[0]
            excess = self._limits.excess(self._limits.losses(np.zeros(1), metrics)).item()
            if excess < self._excess:
                self._nearest = choices
                self._excess = excess
        metrics = np.reshape(list(self._tried.values()), (-1, len(self._limits.names)))
        among = f" of the {len(metrics):,} that were tried"
        is_a_sample = math.prod(self._space.sizes.tolist()) > _ALL_PROBED
        advice = ". If a very few do, make it the objective's `allowed` rule" if is_a_sample else ""
        _refuse(self._limits, metrics, among, advice)

    def _candidates(self) -> Iterator[Array]:
        """Yield a few uniform draws, a descent from the nearest of them, and then many draws."""
        sizes = self._space.sizes.tolist()
        yield from self._known.sample
        before = math.inf
        while self._excess < before:
            before = self._excess
            for c in range(len(sizes)):
                yield from self._changes(c)
        if math.prod(sizes) <= _ALL_PROBED:
            yield from map(np.array, np.ndindex(*sizes))
        else:
            yield from fixed_sample(self._space, _PROBES)

    def _changes(self, c: int) -> Array:
        """Return the nearest with other values of a choice: by steps that halve, if it has many."""
        space = self._space
        size = int(space.sizes[c])
        values = np.arange(size)
        if space.ordered[c]:
            rank = space.ranks[space.offsets[c] + self._nearest[c]]
            steps = 2 ** np.arange(size.bit_length(), -1, -1)
            ranks = np.append(rank - steps, rank + steps).clip(0, size - 1)
            values = space.by_rank[space.offsets[c] + ranks]
        changes = np.tile(self._nearest, (len(values), 1))
        changes[:, c] = values
        return changes


def _refuse(limits: Goal, metrics: Array, among: str = "", advice: str = "") -> NoReturn:
    """Say how near those rows of metrics come to each limit."""
    nearest = []
    for limit in limits.limits:
        values = metrics[:, limits.names.index(limit.metric)]
        values = values[np.isfinite(values)]
        if not len(values):
            nearest.append(f"none has a value of {limit.metric}")
        elif limit.side > 0:
            nearest.append(f"the smallest {limit.metric} is {values.min():.12g}")
        else:
            nearest.append(f"the largest {limit.metric} is {values.max():.12g}")
    cause = f"no architecture{among} meets the limit {limits.protocol['limit']}"
    raise ArgumentError(f"{cause}: {', '.join(nearest)}{advice}")
