"""Several data sets of one space as one task, so that each row of a batch can be on its own."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nas_gym.derived import ExtendedSpace
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.meta.tables import gain_range, in_full
from nas_gym.protocol import source_of
from nas_gym.space import INVALID, Space, hashes_of
from nas_gym.task import LookupTask, look_up

MAX_CELLS = 50_000_000  # Data sets times architectures.


class StackedSpace(ExtendedSpace):
    """The choices of a data set's space, and then which data set.

    If the data sets are `alike`, having the same architectures, the first one's space answers for
    them all.
    """

    def __init__(self, spaces: Mapping[str, Space], alike: bool) -> None:
        self._parts = list(spaces.values())[: 1 if alike else None]
        super().__init__(self._parts[0], " dataset", tuple(spaces))  # A name of its own.

    def _each_part(self, choices: Array, rows: Array) -> Iterator[tuple[Space, Array]]:
        if len(self._parts) == 1:
            yield self.base, rows
            return
        for index, space in enumerate(self._parts):
            yield space, rows & (choices[:, -1] == index)

    def _identify_architectures(self, choices: Array, rows: Array, keys: Array) -> None:
        architectures = self.architectures(choices)
        found = np.empty_like(keys)
        keys.fill(INVALID)
        for space, on_it in self._each_part(choices, rows):
            space.identify(architectures, on_it, found)
            np.maximum(keys, found, out=keys)

    def snap(self, choices: Array, rows: Array) -> None:
        architectures = self.architectures(choices)
        for space, on_it in self._each_part(choices, rows):
            space.snap(architectures, on_it)
        choices[:, :-1] = architectures


class StackedTask(LookupTask):
    """`parts` has a task for each data set. All list their architectures, over the same choices.

    `architectures` holds those that any of them lists. In `scores[data set, architecture]` higher
    is better, a failure is -inf, and what the data set does not list is NaN. `ranges` has each
    data set's worst and best score, signed likewise.
    """

    name = "stack"
    space: StackedSpace

    def __init__(self, parts: Mapping[str, LookupTask]) -> None:
        self.sources = list(map(source_of, parts.values()))
        self.parts = parts = {name: in_full(task) for name, task in parts.items()}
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
        self.minimise = first.minimise
        self.cost_unit = first.cost_unit

        every = np.concatenate([choices for choices, _ in listings[: 1 if alike else None]])
        hashes, firsts = np.unique(hashes_of(every), return_index=True)
        if len(hashes) * len(parts) > MAX_CELLS:
            raise ArgumentError(
                f"{len(parts):,} data sets of {len(hashes):,} architectures are too many: "
                f"the limit is {MAX_CELLS:,} pairs"
            )
        self.architectures = every[firsts]
        self.scores = np.full((len(parts), len(hashes)), math.nan)
        for row, (choices, scores) in zip(self.scores, listings, strict=True):
            signed = np.where(np.isnan(scores), -np.inf, -scores if self.minimise else scores)
            row[hashes.searchsorted(hashes_of(choices))] = signed
        self.ranges = np.array(list(map(gain_range, parts.values())))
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
        architectures = self.space.architectures(choices)
        own_keys = np.empty_like(keys)
        for index, task in enumerate(self.parts.values()):
            on_it = (keys != INVALID) & (choices[:, -1] == index)
            if on_it.any():
                task.space.identify(architectures, on_it, own_keys)
                task.evaluate(architectures, own_keys, streams, score, cost)


def same_choices(a: LookupTask, b: LookupTask) -> bool:
    return (a.space.names, a.space.values) == (b.space.names, b.space.values)
