"""NAS-Bench-101 as a search space and a task."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.kernels.jit import Array, kernel
from nas_gym.nb101 import rendering
from nas_gym.nb101.cell import EDGES, INNER, OPERATIONS
from nas_gym.nb101.files import OFFICIAL_EPOCHS, Arrays
from nas_gym.nb101.structure import structure
from nas_gym.nb101.table import NASBench101
from nas_gym.space import INVALID, Space, draw_rows
from nas_gym.task import LookupTask, look_up

_EDGE_COUNT, _KINDS = len(EDGES), len(OPERATIONS)
_CHOICES: dict[str, Sequence[Any]] = {f"edge_{i}_{j}": (0, 1) for i, j in EDGES}
_CHOICES |= {f"op_{v + 1}": OPERATIONS for v in range(INNER)}


class CellSpace(Space):
    """The cells of one file. A cell's key is its row; a cell that the file lacks is invalid."""

    def __init__(self, arrays: Arrays, sampler: str) -> None:
        super().__init__(_CHOICES)
        self._arguments = (arrays, sampler)
        self._shapes, self._cells = arrays["shapes"], arrays["cells"]
        self._encodings = arrays["encodings"] if sampler == "cells" else None

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        _identify(self._shapes, self._cells, choices, rows, keys)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._encodings is None:
            super().sample(streams, rows, choices)
        else:
            draw_rows(self._encodings, streams, rows, choices)

    def canonical(self, choices: Array) -> Array:
        encodings: Array = self._arguments[0]["encodings"][self.keys(choices)].astype(np.int64)
        return encodings

    def features(self, choices: Array) -> list[Array]:
        return structure(self.canonical(choices))

    def __reduce__(self) -> tuple[Any, ...]:
        return CellSpace, self._arguments


class CellTask(LookupTask):
    name = "nb101"
    default_reward = "log"
    default_budget = {"cost": 5e6}  # noqa: RUF012
    cost_unit = "simulated training seconds"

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
        self.optimum = float(self._outcomes[:, :, 0].max())
        self.mean_cost = float(self._outcomes[:, :, 1].mean())

    @cached_property
    def _outcomes(self) -> Array:
        kind = "mean" if self.protocol["noise"] == "mean" else "runs"
        return self._arrays[f"{kind}-{self.protocol['epochs']}"]

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        look_up(self._outcomes, keys, streams, score, cost)

    def test(self, choices: Array) -> Array:
        tests: Array = self._arrays[f"test-{self.protocol['epochs']}"][self.space.keys(choices)]
        return tests

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        return _CHOICES

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        return rendering.describe(choices)

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        return rendering.draw(choices)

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
