"""Learn to count (Evo-NAS paper, 5.1): choose the sequence 1, 2, ..., n."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.kernels.jit import Array, kernel
from nas_gym.pictures import FADED, INK, PALETTE, SIZE, canvas, font
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask

MAX_N = 256


class CountTask(LookupTask):
    name = "count"
    default_budget = {"proposals": 4000}  # noqa: RUF012
    preset = "evo-nas-count"
    optimum = 1.0

    def __init__(self, n: int = 20) -> None:
        n = checks.integer("n", n, 1, MAX_N)
        self.protocol = {"n": n}
        self.space = Space(self.choices_of(self.protocol))

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        _score(choices, keys, score, cost)

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        numbers = range(1, protocol["n"] + 1)
        return {f"a{k}": numbers for k in numbers}

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        width = len(str(len(choices)))
        rows = {"chosen": choices, "target": range(len(choices))}
        return "\n".join(
            " ".join([label, *(f"{value + 1:>{width}}" for value in values)])
            for label, values in rows.items()
        )

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        image, pen = canvas()
        n = len(choices)
        margin = 36
        step = (SIZE[0] - 2 * margin) / n
        unit = (SIZE[1] - 2 * margin) / n
        floor = SIZE[1] - margin
        for k, value in enumerate(choices):
            left = margin + (k + 0.1) * step
            right = margin + (k + 0.9) * step
            colour = PALETTE[0] if value == k else FADED
            pen.rectangle((left, floor - (value + 1) * unit, right, floor), fill=colour)
            target = floor - (k + 1) * unit
            pen.line((left, target, right, target), fill=INK, width=2)
            if n <= 24:
                pen.text(((left + right) / 2, floor + 4), str(value + 1), INK, font(12), "ma")
        pen.text((margin, 8), "bars: chosen (blue if right)    lines: target", INK, font(14))
        return np.array(image)


@kernel
def _score(choices: Array, keys: Array, score: Array, cost: Array) -> None:
    """Equations 1 and 2. Value k stands for the number k + 1, so the ends are -1 and n."""
    n = choices.shape[1]
    for row in range(len(keys)):
        if keys[row] != INVALID:
            imbalance = (choices[row, 0] + 1) ** 2 + (n - choices[row, n - 1]) ** 2
            for k in range(1, n):
                imbalance += (choices[row, k] - choices[row, k - 1]) ** 2
            score[row] = (n + 1) / imbalance
            cost[row] = 1.0
