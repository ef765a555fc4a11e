"""Dropout, from a random byte per unit, which is several times quicker to draw than a float."""

from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, simd_inner, simd_kernel


class Mask(NamedTuple):
    """A unit is dropped if its byte is below `least`. The others are scaled up by `factor`."""

    draws: Array
    least: np.uint8
    factor: np.float32

    @classmethod
    def of(cls, rows: int, width: int, rate: float, rng: np.random.Generator | None) -> "Mask":
        """Without `rng`, it keeps every unit."""
        if not rng or not rate:
            return cls(np.zeros((0, width), np.uint8), np.uint8(0), np.float32(1))
        draws = rng.bit_generator.random_raw(rows * width // 8 + 1).view(np.uint8)[: rows * width]
        least = round(256 * rate)
        return cls(draws.reshape(rows, width), np.uint8(least), np.float32(256 / (256 - least)))

    def factors(self) -> Array:
        factors = np.ones(self.draws.shape, np.float32)
        _drop_all(self, factors)
        return factors


@simd_inner
def drop(mask: Mask, row: int, values: Array) -> None:
    """Apply one row of the mask, in place."""
    if mask.least:
        draws = mask.draws[row]
        for c in range(len(values)):
            values[c] *= mask.factor if draws[c] >= mask.least else np.float32(0)


@simd_kernel
def _drop_all(mask: Mask, values: Array) -> None:
    for row in range(len(values)):
        drop(mask, row, values[row])
