"""The network of `meta-rl`, which gives each candidate a score from its features alone.

Its file is JSON, with the weights and biases of each layer. Running it needs no PyTorch.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import DataError
from nas_gym.files import OwnFiles, file_digest
from nas_gym.kernels.jit import Array, simd_inner, simd_kernel
from nas_gym.kernels.lanes import LANES, load, maximum, store, total
from nas_gym.meta.features import FEATURES

FORMAT = 1
FILE = "meta_rl.json"
SHIPPED = Path(__file__).parent
INPUTS = FEATURES.index("budget spent")  # It reads the features before that one, at any budget.
HIDDEN = 2 * LANES


@dataclass(frozen=True)
class Network:
    """Two layers of rectified units, then a weighted sum. A layer's last row is its bias."""

    first: Array
    second: Array
    last: Array
    checksum: str = ""

    @staticmethod
    def load(folder: str | Path | None) -> "Network":
        """Read the weights in a folder, or those that come with the package."""
        return _shipped() if folder is None else _read(Path(folder).expanduser() / FILE)

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        """Write the file in one step, with the facts of its training."""
        layers = {name: getattr(self, name).astype(float).round(5).tolist() for name in _SHAPES}
        stored = {"format": FORMAT, "features": FEATURES[:INPUTS], "training": training} | layers
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items()]
        with OwnFiles(folder, "weights").writing() as scratch:
            (scratch / FILE).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

    def __call__(self, features: Array, rows: Array) -> Array:
        """Return the index of the best candidate in each flagged row."""
        actions = np.zeros(len(rows), np.int64)
        units = np.zeros((2, features.shape[1], HIDDEN), np.float32)
        _choose(rows, features, self.first, self.second, self.last, units, actions)
        return actions


_SHAPES = {"first": (INPUTS + 1, HIDDEN), "second": (HIDDEN + 1, HIDDEN), "last": (HIDDEN,)}


@functools.cache
def _shipped() -> Network:
    return _read(SHIPPED / FILE)


def _read(path: Path) -> Network:
    if not path.is_file():
        raise DataError(f"{path} does not exist: make it with nas-gym train --agent meta-rl")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise DataError(
                f"{path} has format {stored['format']}, and this nas-gym reads {FORMAT}"
            )
        layers = [np.array(stored[k], np.float32).reshape(shape) for k, shape in _SHAPES.items()]
        if not all(np.isfinite(layer).all() for layer in layers):
            raise ValueError("a weight is not a finite number")
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is damaged ({error}): train it again") from None
    first, second, last = layers
    return Network(first, second, last, file_digest(path)[:16])


@simd_inner
def _layer(inputs: Array, weights: Array, out: Array) -> None:
    count = len(weights) - 1
    for k in range(len(inputs)):
        low = load(weights[count], 0)
        high = load(weights[count], LANES)
        for j in range(count):
            low += inputs[k, j] * load(weights[j], 0)
            high += inputs[k, j] * load(weights[j], LANES)
        store(out[k], 0, maximum(low, 0))
        store(out[k], LANES, maximum(high, 0))


@simd_kernel
def _choose(
    rows: Array,
    features: Array,
    first: Array,
    second: Array,
    last: Array,
    units: Array,
    actions: Array,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        _layer(features[row], first, units[0])
        _layer(units[0], second, units[1])
        best = np.float32(-1e30)
        for k in range(features.shape[1]):
            unit = units[1, k]
            score = total(load(unit, 0) * load(last, 0) + load(unit, LANES) * load(last, LANES))
            if score > best:
                best = score
                actions[row] = k
