"""Several data sets of one space as one task, so that each row of a batch can be on its own."""

import math
from collections.abc import Mapping

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array, kernel
from nas_gym.space import INVALID, Space, hashes_of
from nas_gym.task import LookupTask, look_up

MAX_CELLS = 50_000_000  # Data sets times architectures.


class StackedSpace(Space):
    """The choices of a data set's space, then one more: which data set.

    A key is that space's key times the number of data sets, plus the data set's place. If the data
    sets are `alike`, having the same architectures, the first one's space answers for all.
    """

    def __init__(self, spaces: Mapping[str, Space], alike: bool) -> None:
        self.parts = list(spaces.values())[: 1 if alike else None]
        self.base = self.parts[0]
        super().__init__({**self.base.choices, " dataset": tuple(spaces)})  # A name of its own.
        self.snaps = self.base.snaps

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        own = _front(choices)
        if len(self.parts) == 1:
            self.base.identify(own, rows, keys)
        else:
            found = np.empty_like(keys)
            keys.fill(INVALID)
            for place, space in enumerate(self.parts):
                space.identify(own, rows & (choices[:, -1] == place), found)
                np.maximum(keys, found, out=keys)
        _add_places(choices, self.sizes[-1], keys)

    def snap(self, choices: Array, rows: Array) -> None:
        own = _front(choices)
        for place, space in enumerate(self.parts):
            space.snap(own, rows & (choices[:, -1] == place) if len(self.parts) > 1 else rows)
        choices[:, :-1] = own


class StackedTask(LookupTask):
    """`parts` has a task for each data set. All list their architectures, over the same choices.

    `architectures` holds those that any of them lists. In `scores[data set, architecture]` higher
    is better, a failure is -inf, and what the data set does not list is NaN. `ranges` has each
    data set's worst and best score, signed likewise.
    """

    name = "stack"
    space: StackedSpace

    def __init__(self, parts: Mapping[str, LookupTask]) -> None:
        self.parts = parts = {name: _in_full(task) for name, task in parts.items()}
        (first_name, first), *_ = parts.items()
        listings = []
        for name, task in parts.items():
            if (listing := task.listing()) is None:
                raise ArgumentError(f"the task {task.name} does not list its architectures")
            if not same_choices(task, first):
                raise ArgumentError(
                    f"the data sets {first_name!r} and {name!r} have different choices: "
                    "datasets must share one space"
                )
            listings.append((listing[0].astype(np.int64), listing[1]))
        alike = all(np.array_equal(choices, listings[0][0]) for choices, _ in listings)
        self.space = StackedSpace({name: task.space for name, task in parts.items()}, alike)
        self.minimise, self.cost_unit = first.minimise, first.cost_unit

        every = np.concatenate([choices for choices, _ in listings[: 1 if alike else None]])
        hashes, places = np.unique(hashes_of(every), return_index=True)
        if len(hashes) * len(parts) > MAX_CELLS:
            raise ArgumentError(
                f"{len(parts):,} data sets of {len(hashes):,} architectures are too many: "
                f"the limit is {MAX_CELLS:,} pairs"
            )
        self.architectures = every[places]
        self.scores = np.full((len(parts), len(hashes)), math.nan)
        for row, (choices, scores) in zip(self.scores, listings, strict=True):
            signed = np.where(np.isnan(scores), -np.inf, -scores if self.minimise else scores)
            row[hashes.searchsorted(hashes_of(choices))] = signed
        self.ranges = np.array(list(map(_range, parts.values(), self.scores)))
        self.alike = alike
        self._outcomes = self._tabulated() if alike else None

    def _tabulated(self) -> Array | None:
        """Every key's score and cost, unless keys are too sparse for that or scores are noisy."""
        keys = self.space.base.keys(self.architectures)
        if keys.max() >= 2 * len(keys):
            return None
        outcomes = np.zeros((len(self.parts), 2, len(keys)))
        streams = np.zeros(len(keys), np.uint64)
        for task, (score, cost) in zip(self.parts.values(), outcomes, strict=True):
            task.evaluate(self.architectures, keys, streams, score, cost)
            if streams.any():
                return None
        table = np.zeros((keys.max() + 1, len(self.parts), 2))
        table[keys] = outcomes.transpose(2, 0, 1)
        return table.reshape(-1, 1, 2)

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        if self._outcomes is not None:
            look_up(self._outcomes, keys, streams, score, cost)
            return
        own, own_keys = _front(choices), np.empty_like(keys)
        for place, task in enumerate(self.parts.values()):
            _keys_on(place, len(self.parts), keys, own_keys)
            task.evaluate(own, own_keys, streams, score, cost)


class _InFull(LookupTask):
    """A task with learning curves, in which every architecture trains to the end."""

    def __init__(self, task: LookupTask, space: FidelitySpace) -> None:
        self._task, self._levels, self.space = task, len(space.levels), space.base
        self.minimise, self.zero, self.tail = task.minimise, task.zero, task.tail

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        last, levelled = np.full(len(keys), self._levels - 1), np.empty_like(keys)
        choices = np.column_stack([choices, last])
        self._task.space.identify(choices, keys != INVALID, levelled)
        self._task.evaluate(choices, levelled, streams, score, cost)

    def listing(self) -> tuple[Array, Array] | None:
        listing = self._task.listing()
        return listing and (listing[0][:, :-1], listing[1])


def _in_full(task: LookupTask) -> LookupTask:
    return _InFull(task, task.space) if isinstance(task.space, FidelitySpace) else task


def same_choices(a: LookupTask, b: LookupTask) -> bool:
    return (a.space.names, a.space.values) == (b.space.names, b.space.values)


def _range(task: LookupTask, scores: Array) -> tuple[float, float]:
    """Where runs diverged, it ends at the worst ordinary score, as the task's own rewards do."""
    finite = scores[np.isfinite(scores)]
    ordinary = (-task.zero if task.minimise else task.zero) if task.tail else -math.inf
    return (max(finite.min(), ordinary), finite.max()) if len(finite) else (0.0, 0.0)


def _front(choices: Array) -> Array:
    return np.ascontiguousarray(choices[:, :-1])


@kernel
def _add_places(choices: Array, count: int, keys: Array) -> None:
    for row in range(len(keys)):
        if keys[row] != INVALID:
            keys[row] = keys[row] * count + choices[row, -1]


@kernel
def _keys_on(place: int, count: int, keys: Array, own: Array) -> None:
    """The keys of the rows that are on one data set, as that data set has them."""
    for row in range(len(keys)):
        on_it = keys[row] != INVALID and keys[row] % count == place
        own[row] = keys[row] // count if on_it else INVALID
