"""The network of `meta-rl`, which gives each candidate a score from its features alone."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nas_agents.meta.weights import SHIPPED, WeightsFile
from nas_gym.kernels.jit import Array, simd_inner, simd_kernel
from nas_gym.kernels.lanes import LANES, load, maximum, store, total
from nas_gym.meta.features import FEATURES

INPUTS = FEATURES.index("budget spent")  # It reads the features before that one, at any budget.
HIDDEN = 2 * LANES
FILE = WeightsFile(
    "meta-rl", {"first": (INPUTS + 1, HIDDEN), "second": (HIDDEN + 1, HIDDEN), "last": (HIDDEN,)}
)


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
        return _shipped() if folder is None else _read(folder)

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        """Write the file in one step, with the facts of its training."""
        facts = {"features": FEATURES[:INPUTS], "training": training}
        FILE.write(folder, facts, [self.first, self.second, self.last])

    def __call__(self, features: Array, rows: Array) -> Array:
        """Return the index of the best candidate in each flagged row."""
        actions = np.zeros(len(rows), np.int64)
        units = np.zeros((2, features.shape[1], HIDDEN), np.float32)
        _choose(rows, features, self.first, self.second, self.last, units, actions)
        return actions


@functools.cache
def _shipped() -> Network:
    return _read(SHIPPED)


def _read(folder: str | Path) -> Network:
    (first, second, last), checksum = FILE.read(folder)
    return Network(first, second, last, checksum)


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
