"""Endless made-up tasks, each fixed by its number. `landscapes` says how they are made."""

import functools
from collections.abc import Sequence
from typing import Any

from nas_gym import checks
from nas_gym.generated import landscapes
from nas_gym.generated.landscapes import Landscapes
from nas_gym.kernels.jit import Array
from nas_gym.ranges import Float
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask

TASKS = 2**31


class GeneratedTask(LookupTask):
    name = "generated"
    optimum = 1.0

    def __init__(self, dataset: int | str = 0) -> None:
        if isinstance(dataset, str) and dataset.isdecimal():  # As a suite lists data sets.
            dataset = int(dataset)
        number = checks.integer("dataset", dataset, 0, TASKS - 1)
        self._landscapes = tasks = Landscapes.empty(1)
        landscapes.generate(number, 0, tasks)
        length = int(tasks.lengths[0])
        names = [f"x{c + 1}" for c in range(length)]
        kinds = tasks.kinds[0, :length].tolist()
        sizes = tasks.sizes[0, :length].tolist()
        choices = dict(zip(names, map(_values, names, kinds, sizes), strict=True))
        conditions = {
            name: {names[parent]: choices[names[parent]][1:]}
            for name, parent in zip(names, tasks.parents[0].tolist(), strict=False)
            if parent >= 0
        }
        self.space = Space(choices, conditions)
        self.title = f"Generated {number}"
        self.protocol = {"dataset": number}

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        landscapes.evaluate(choices, keys != INVALID, self._landscapes, score)
        cost[:] = 1


def _values(name: str, kind: int, size: int) -> Sequence[Any]:
    if kind == landscapes.RANGE:
        return _unit_range()
    if kind == landscapes.NUMBERS:
        return tuple(2**k for k in range(size))
    prefix = "op" if kind == landscapes.SHARED else name
    return tuple(f"{prefix}{letter}" for letter in "abcdefghi"[:size])


@functools.cache
def _unit_range() -> Float:
    return Float(0, 1)
