"""Endless made-up tasks, each fixed by its number. `landscapes` says how they are made."""

import functools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.fidelity import FidelitySpace
from nas_gym.generated import curves, landscapes
from nas_gym.generated.landscapes import Landscapes, Settings
from nas_gym.kernels.jit import Array, integers
from nas_gym.ranges import Float
from nas_gym.space import INVALID, Space, uniform_draws
from nas_gym.task import LookupTask

TASKS = 2**31


def checked_settings(
    noise: float = 0.0,
    ruggedness: float = 1.0,
    plateaus: float = 0.0,
    max_choices: int = landscapes.USUAL_CHOICES,
) -> Settings:
    """Return the arguments of a `GeneratedTask`, apart from its number."""
    return Settings(
        checks.number("noise", noise, 0, 10),
        checks.number("ruggedness", ruggedness, 0, 100),
        checks.number("plateaus", plateaus, 0, 1),
        checks.integer("max_choices", max_choices, 4, landscapes.MAX_CHOICES),
    )


class GeneratedTask(LookupTask):
    """One of the made-up tasks.

    Args:
        dataset: Its number.
        noise: The standard deviation of each evaluation's score.
        ruggedness: Multiplies the interactions between choices.
        plateaus: The chance that scores are rounded, and also that all poor ones are equal. With a
            third of that chance, the score only counts the choices that have one certain value.
        max_choices: The most choices that the space may have.
        multi_fidelity: Whether it has learning curves, and costs that depend on the choices.
    """

    name = "generated"
    optimum = 1.0

    def __init__(
        self,
        dataset: int | str = 0,
        noise: float = 0.0,
        ruggedness: float = 1.0,
        plateaus: float = 0.0,
        max_choices: int = landscapes.USUAL_CHOICES,
        multi_fidelity: bool = False,
    ) -> None:
        if isinstance(dataset, str) and dataset.isdecimal():  # As a suite lists data sets.
            dataset = int(dataset)
        number = checks.integer("dataset", dataset, 0, TASKS - 1)
        self._landscapes = tasks = Landscapes.empty(1)
        tasks.settings[0] = settings = checked_settings(noise, ruggedness, plateaus, max_choices)
        self.noisy = settings.noise > 0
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
        for name, value in settings._asdict().items():
            if value != Settings._field_defaults[name]:
                self.protocol[name] = value
        if checks.flag("multi_fidelity", multi_fidelity):
            self.space = FidelitySpace(self.space, range(1, curves.EPOCHS + 1))
            self.protocol["multi_fidelity"] = True
            self.cost_unit = "made-up seconds"
            sample = uniform_draws(self.space, np.random.default_rng(0), 256)
            self.mean_cost = float(self._first_results(sample)[1].mean())

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        self._score(choices, keys != INVALID, streams, score, cost)

    def mean_scores(self, choices: Array) -> Array:
        score, cost = np.zeros((2, len(choices)))
        self._score(integers(choices), np.ones(len(choices), np.bool_), None, score, cost)
        return score

    def _score(
        self, choices: Array, rows: Array, streams: Array | None, score: Array, cost: Array
    ) -> None:
        if self.space.fidelity:
            curves.evaluate(choices, rows, self._landscapes, streams, score, cost)
        else:
            landscapes.evaluate(choices, rows, self._landscapes, streams, score)
            cost[:] = 1


def _values(name: str, kind: int, size: int) -> Sequence[Any]:
    if kind == landscapes.RANGE:
        return _unit_range()
    if kind == landscapes.NUMBERS:
        return tuple(2**k for k in range(size))
    prefix = "op" if kind == landscapes.SHARED else name
    return tuple(f"{prefix}{letter}" for letter in string.ascii_lowercase[:size])


@functools.cache
def _unit_range() -> Float:
    return Float(0, 1)
