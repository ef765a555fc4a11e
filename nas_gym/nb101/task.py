"""NAS-Bench-101 as a search space and a task."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.jit import Array, kernel
from nas_gym.nb101 import rendering
from nas_gym.nb101.cell import EDGES, INNER, OPERATIONS
from nas_gym.nb101.files import OFFICIAL_EPOCHS, Arrays
from nas_gym.nb101.table import NASBench101
from nas_gym.space import INVALID, Space
from nas_gym.streams import below
from nas_gym.task import Task

_EDGE_COUNT, _KINDS = len(EDGES), len(OPERATIONS)


class CellSpace(Space):
    """The cells of one file. A cell's key is its row; a cell that the file lacks is invalid."""

    def __init__(self, arrays: Arrays, sampler: str) -> None:
        edges: dict[str, Any] = {f"edge_{i}_{j}": (0, 1) for i, j in EDGES}
        super().__init__(edges | {f"op_{v + 1}": OPERATIONS for v in range(INNER)})
        self._arguments = (arrays, sampler)
        self._shapes, self._cells = arrays["shapes"], arrays["cells"]
        self._encodings = arrays["encodings"] if sampler == "cells" else None

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        _identify(self._shapes, self._cells, choices, rows, keys)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._encodings is None:
            super().sample(streams, rows, choices)
        else:
            _sample_cells(self._encodings, streams, rows, choices)

    def __reduce__(self) -> tuple[Any, ...]:
        return CellSpace, self._arguments


class CellTask(Task):
    default_reward = "log"
    default_budget = {"cost": 5e6}  # noqa: RUF012
    cost_unit = "simulated training seconds"
    describe = staticmethod(rendering.describe)
    draw = staticmethod(rendering.draw)

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        epochs: int = 108,
        noise: str = "mean",
        sampler: str = "cells",
    ) -> None:
        epochs = checks.integer("epochs", epochs, 1, 10**6)
        checks.one_of("noise", noise, ("mean", "run"))
        checks.one_of("sampler", sampler, ("cells", "encodings"))
        if data is None and epochs not in OFFICIAL_EPOCHS:
            checks.refuse("epochs", f"one of {list(OFFICIAL_EPOCHS)}", epochs)
        table = NASBench101(data, full=epochs != 108)
        if epochs not in table.epochs:
            checks.refuse("epochs", f"one that the file holds, {list(table.epochs)}", epochs)
        self._arrays = table.arrays
        self.space = CellSpace(table.arrays, sampler)
        self.protocol = {
            "checksum": table.checksum,
            "official": table.official,
            "epochs": epochs,
            "noise": noise,
            "sampler": sampler,
        }

    @cached_property
    def _outcomes(self) -> Array:
        kind = "mean" if self.protocol["noise"] == "mean" else "runs"
        return self._arrays[f"{kind}-{self.protocol['epochs']}"]

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        _look_up(self._outcomes, keys, streams, score, cost)

    def test(self, choices: Array) -> Array:
        keys = np.zeros(len(choices), np.int64)
        self.space.identify(choices, np.ones(len(choices), np.bool_), keys)
        tests: Array = self._arrays[f"test-{self.protocol['epochs']}"][keys]
        return tests

    @cached_property
    def optimum(self) -> float:
        return float(self._outcomes[:, :, 0].max())

    @cached_property
    def mean_cost(self) -> float:
        return float(self._outcomes[:, :, 1].mean())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_outcomes"}


@kernel
def _identify(shapes: Array, cells: Array, choices: Array, rows: Array, keys: Array) -> None:
    for row in range(len(rows)):
        keys[row] = INVALID
        if rows[row]:
            mask = operations = 0
            for k in range(_EDGE_COUNT):
                mask |= choices[row, k] << k
            for k in range(INNER - 1, -1, -1):
                operations = _KINDS * operations + choices[row, _EDGE_COUNT + k]
            keys[row] = mask << 8 | operations
    # The tables outsize the processor's cache. In a short loop of their own, many lookups overlap.
    for row in range(len(rows)):
        if rows[row]:
            shape = shapes[keys[row] >> 8]
            keys[row] = cells[shape, keys[row] & 255] if shape >= 0 else INVALID


@kernel
def _sample_cells(encodings: Array, streams: Array, rows: Array, choices: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            cell = below(streams, row, len(encodings))
            for c in range(_EDGE_COUNT + INNER):
                choices[row, c] = encodings[cell, c]


@kernel
def _look_up(outcomes: Array, keys: Array, streams: Array, score: Array, cost: Array) -> None:
    runs = outcomes.shape[1]
    for row in range(len(keys)):
        if keys[row] != INVALID:
            run = below(streams, row, runs) if runs > 1 else 0
            score[row] = outcomes[keys[row], run, 0]
            cost[row] = outcomes[keys[row], run, 1]
