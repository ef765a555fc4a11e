"""NAS-Bench-101 as a search space and a task."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array, kernel
from nas_gym.nb101 import rendering
from nas_gym.nb101.cell import EDGES, INNER, OPERATIONS, VERTICES, cell_hash, decode, fault
from nas_gym.nb101.files import OFFICIAL_EPOCHS, Arrays
from nas_gym.nb101.structure import structure
from nas_gym.nb101.table import NASBench101
from nas_gym.space import INVALID, Space, draw_rows
from nas_gym.task import LookupTask, look_up

_EDGE_COUNT = len(EDGES)
_KINDS = len(OPERATIONS)
_CHOICES: dict[str, Sequence[Any]] = {f"edge_{i}_{j}": (0, 1) for i, j in EDGES}
_CHOICES |= {f"op_{v + 1}": OPERATIONS for v in range(INNER)}


class CellSpace(Space):
    """The cells of one file. A cell's key is its row; a cell that the file lacks is invalid."""

    def __init__(self, arrays: Arrays | Mapping[str, Array], sampler: str) -> None:
        super().__init__(_CHOICES)
        self._arguments = (arrays, sampler)
        self._shapes = arrays["shapes"]
        self._cells = arrays["cells"]
        self._encodings = arrays["encodings"]
        self._samples_cells = sampler == "cells"

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        _identify(self._shapes, self._cells, choices, rows, keys)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        if self._samples_cells:
            draw_rows(self._encodings, streams, rows, choices)
        else:
            super().sample(streams, rows, choices)

    def canonical(self, choices: Array) -> Array:
        return self.answers(choices)[0].astype(np.int64)

    def answers(self, choices: Array) -> tuple[Array, Array]:
        keys = self.keys(choices)
        return self._encodings.take(keys, 0), keys

    def features(self, choices: Array) -> list[Array]:
        return structure(self.canonical(choices))

    def graph(self, choices: Array) -> dict[str, Array]:
        """As chosen, before pruning. A vertex is one of OPERATIONS, the input or the output."""
        adjacency = np.zeros((len(choices), VERTICES, VERTICES), np.float32)
        adjacency[:, *np.transpose(EDGES)] = choices[:, :_EDGE_COUNT]
        kinds = np.empty((len(choices), VERTICES), np.int64)
        kinds[:, 0] = _KINDS
        kinds[:, 1:-1] = choices[:, _EDGE_COUNT:]
        kinds[:, -1] = _KINDS + 1
        return {"adjacency": adjacency, "operations": np.eye(_KINDS + 2, dtype=np.float32)[kinds]}

    def paths(self, choices: Array) -> Array:
        """A sequence's column is its operations as digits from 1 to 3, in base 3."""
        found = np.zeros((len(choices), sum(_KINDS**k for k in range(VERTICES - 1))), np.float32)
        for row, cell in zip(found, choices.tolist(), strict=True):
            arriving: list[set[int]] = [{0}, *(set() for _ in range(VERTICES - 1))]
            for source, target in itertools.compress(EDGES, cell):
                digit = cell[_EDGE_COUNT + source - 1] + 1
                arriving[target] |= {
                    _KINDS * path + digit if source else 0 for path in arriving[source]
                }
            row[list(arriving[-1])] = 1
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return CellSpace, self._arguments


class CellTask(LookupTask):
    name = "nb101"
    score_name = "accuracy (0 to 1)"
    default_reward = "log"
    default_budget = {"cost": 5e6}  # noqa: RUF012
    cost_unit = "simulated training seconds"
    title = "NAS-Bench-101"
    preset = "reductions"
    metric_names = ("parameters",)
    search_settings = ("multi_fidelity", "sampler")

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        epochs: int = 108,
        noise: str = "mean",
        sampler: str = "cells",
        multi_fidelity: bool = False,
    ) -> None:
        epochs = checks.integer("epochs", epochs, 1, 10**6)
        checks.one_of("noise", noise, ("mean", "run"))
        checks.one_of("sampler", sampler, ("cells", "encodings"))
        curves = checks.flag("multi_fidelity", multi_fidelity)
        if data is None and epochs not in OFFICIAL_EPOCHS:
            checks.refuse("epochs", f"one of {list(OFFICIAL_EPOCHS)}", epochs)
        table = NASBench101(data, full=epochs != 108 or curves)
        if epochs not in table.epochs:
            checks.refuse("epochs", f"one that the file holds, {list(table.epochs)}", epochs)
        self._levels = [n for n in table.epochs if n == epochs or (curves and n < epochs)]
        if curves and len(self._levels) == 1:
            raise ArgumentError(
                f"multi_fidelity needs budgets below {epochs} epochs, and this file has none: the "
                "official nasbench_full.tfrecord has 4, 12, 36 and 108"
            )
        self._arrays = table.arrays
        self._outcomes = [f"{'mean' if noise == 'mean' else 'runs'}-{n}" for n in self._levels]
        self.noisy = noise == "run"
        self.space = CellSpace(table.arrays, sampler)
        self.protocol = {
            "checksum": table.checksum,
            "official": table.official,
            "epochs": epochs,
            "noise": noise,
            "sampler": sampler,
        }
        if curves:  # Each budget was a training of its own, with its own schedule.
            self.space = FidelitySpace(self.space, self._levels, carries_on=False)
            self.protocol["multi_fidelity"] = True
        final = self._arrays[f"mean-{epochs}"][:, 0]
        self.optimum = float(final[:, 0].max())
        self.mean_cost = float(final[:, 1].mean())

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        if len(self._outcomes) == 1:
            look_up(self._arrays[self._outcomes[0]], keys, streams, score, cost)
            return
        for level, name in enumerate(self._outcomes):
            asked = (keys != INVALID) & (self.space.fidelity.level(choices) == level)
            cells = np.where(asked, keys // len(self._levels), INVALID)
            look_up(self._arrays[name], cells, streams, score, cost)

    def mean_scores(self, choices: Array) -> Array:
        cells, levels = np.divmod(self.space.keys(choices), len(self._levels))
        each = [self._arrays[f"mean-{n}"][cells, 0, 0] for n in self._levels]
        return np.choose(levels, each)

    def test(self, choices: Array) -> Array:
        cells, levels = np.divmod(self.space.keys(choices), len(self._levels))
        return np.choose(levels, [self._arrays[f"test-{n}"][cells] for n in self._levels])

    def metrics(self, choices: Array) -> Array:
        cells = self.space.keys(choices) // len(self._levels)
        return self._arrays["parameters"][cells, None].astype(float)

    def listing(self) -> tuple[Array, Array]:
        choices = self.space.fidelity.in_full(self._arrays["encodings"])
        return choices, self._arrays[f"mean-{self._levels[-1]}"][:, 0, 0]

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        choices: Mapping[str, Sequence[Any]] = protocol.get("choices", _CHOICES)
        return choices

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        text = rendering.describe(choices[: len(_CHOICES)])
        epochs = cls.shown(choices, protocol).get("fidelity")
        return text if epochs is None else f"{text}\ntrained for {epochs} epochs"

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        return rendering.draw(choices[: len(_CHOICES)])

    @classmethod
    def notation(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str | None:
        """Return the arguments of the official API's ModelSpec, and the cell's hash, as JSON."""
        if fault(cell := choices[: len(_CHOICES)]):
            return None
        matrix, ops = decode(cell)
        return json.dumps({"matrix": matrix.tolist(), "ops": ops, "hash": cell_hash(matrix, ops)})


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
