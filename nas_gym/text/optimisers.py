"""Adagrad, lazy Adam and FTRL. Each updates some rows of a matrix, in place.

Gradients are of the loss summed over a batch, as in TensorFlow's wide and deep estimator.
"""

from abc import ABC, abstractmethod

import numpy as np

from nas_gym.kernels.jit import Array, simd_kernel

# For Adagrad and FTRL. With TensorFlow's 0.1, their first steps overshoot.
INITIAL_ACCUMULATOR = np.float32(1.0)


class Optimiser(ABC):
    _moments: int

    def __init__(self, values: Array, rate: float) -> None:
        self._rate = np.float32(rate)
        # NumPy's zeros take neither time nor memory until their rows are written.
        self._state = values, *(np.zeros(values.shape, np.float32) for _ in range(self._moments))

    @abstractmethod
    def step(self, gradient: Array, rows: Array) -> None:
        """`gradient[k]` is that of the row `rows[k]`."""


class Adagrad(Optimiser):
    _moments = 1

    def step(self, gradient: Array, rows: Array) -> None:
        _adagrad(self._state, gradient, rows, self._rate)


@simd_kernel
def _adagrad(state: tuple[Array, ...], gradient: Array, rows: Array, rate: np.float32) -> None:
    for k, row in enumerate(rows):
        g = gradient[k]
        values = state[0][row]
        squares = state[1][row]
        for c in range(len(g)):
            squares[c] += g[c] * g[c]
            values[c] -= rate * g[c] / np.sqrt(squares[c] + INITIAL_ACCUMULATOR)


class LazyAdam(Optimiser):
    """Adam, whose moving averages stand still in the rows that a batch does not use."""

    _moments = 2
    _steps = 0

    def step(self, gradient: Array, rows: Array) -> None:
        self._steps += 1
        unbiased = (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        _adam(self._state, gradient, rows, np.float32(self._rate * unbiased))


@simd_kernel
def _adam(state: tuple[Array, ...], gradient: Array, rows: Array, rate: np.float32) -> None:
    for k, row in enumerate(rows):
        g = gradient[k]
        values = state[0][row]
        mean = state[1][row]
        square = state[2][row]
        for c in range(len(g)):
            mean[c] += np.float32(0.1) * (g[c] - mean[c])
            square[c] += np.float32(0.001) * (g[c] * g[c] - square[c])
            values[c] -= rate * mean[c] / np.sqrt(square[c] + np.float32(1e-16))


class FTRL(Optimiser):
    """FTRL-Proximal (McMahan, 2011). L1 holds weakly supported weights at exactly 0."""

    _moments = 2

    def __init__(self, values: Array, rate: float, l1: float) -> None:
        super().__init__(values, rate)
        self._l1 = np.float32(l1)

    def step(self, gradient: Array, rows: Array) -> None:
        _ftrl(self._state, gradient, rows, self._rate, self._l1)


@simd_kernel
def _ftrl(
    state: tuple[Array, ...], gradient: Array, rows: Array, rate: np.float32, l1: np.float32
) -> None:
    for k, row in enumerate(rows):
        g = gradient[k]
        values = state[0][row]
        linear = state[1][row]
        squares = state[2][row]
        for c in range(len(g)):
            before = np.sqrt(squares[c] + INITIAL_ACCUMULATOR)
            squares[c] += g[c] * g[c]
            after = np.sqrt(squares[c] + INITIAL_ACCUMULATOR)
            linear[c] += g[c] + (before - after) * values[c] / rate
            values[c] = (min(max(linear[c], -l1), l1) - linear[c]) * rate / after
