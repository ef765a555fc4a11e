"""A Gaussian process that learns how much each group of features matters.

With r = the sum over groups of weight * squared distance, the kernel is exp(-r), or the Matern 5/2
kernel that is as steep at 0: (1 + s + s^2 / 3) exp(-s), where s^2 = 6 r. Noise and a constant add.

The covariance K is kept as W, the inverse of its Cholesky factor, so that K^-1 = W' W. For a point
whose covariances with the results are k, the mean is k' K^-1 y, and the variance falls by |W k|^2.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, simd_kernel
from nas_gym.kernels.lanes import (
    LANES,
    WIDE,
    aligned,
    exp,
    load,
    load_wide,
    maximum,
    padded,
    spread_wide,
    sqrt,
    store,
)
from nas_gym.kernels.simd import f32

CONSTANT = f32(1)
_JITTER = 1e-4  # Added to the noise, since the kernel has single precision.


class Prior(NamedTuple):
    """What is believed before any result. The logarithms of weights and noise are normal."""

    weights: Array  # The median of each group's weight.
    spreads: Array  # The standard deviation of its logarithm.
    noise: float = 0.1  # Its median, as a share of the signal's variance.
    noise_spread: float = 1.0
    matern: bool = False


class Rprop:
    """Steps up a gradient, which grow while its sign holds and halve when that changes."""

    def __init__(self, size: int, least_step: float) -> None:
        self._least = least_step
        self._steps = np.full(size, 0.3)
        self._signs = np.zeros(size)

    def step(self, gradient: Array) -> Array:
        signs = np.sign(gradient)
        factors = np.where(signs == self._signs, 1.2, 0.5)
        self._steps = (self._steps * factors).clip(self._least, 0.5)
        self._signs = signs
        return np.asarray(signs * self._steps)


class GaussianProcess:
    """`widths` counts the columns of each group. `improve` fits the weights and the noise."""

    def __init__(self, widths: Array, prior: Prior) -> None:
        self._widths = widths
        self._starts = np.cumsum(widths) - widths
        self._matern = prior.matern
        self._prior = np.log([*prior.weights, prior.noise])
        self._precision = np.array([*prior.spreads, prior.noise_spread]) ** -2.0
        self._rprop = Rprop(len(self._prior), least_step=0.05)
        self._set_logs(self._prior)

    def _set_logs(self, logs: Array) -> None:
        """Take new weights and noise, under which no row of W holds any longer."""
        self._logs = logs
        self._weights = np.exp(logs[:-1], dtype=f32).repeat(self._widths)
        self._noise = math.exp(logs[-1])
        self._x = np.zeros((0, len(self._weights)), f32)
        self._whiten = np.zeros((0, 0))

    def condition(self, x: Array, y: Array) -> None:
        """Take these results in place of the last. If they only add rows, so does W."""
        kept = len(self._x) if x.tobytes().startswith(self._x.tobytes()) else 0
        self._x = x
        self._y = y
        self._weighted = x * self._weights
        self._squares = np.square(x) @ self._weights
        whiten = np.zeros((len(y), len(y)))
        whiten[:kept, :kept] = self._whiten[:kept, :kept]
        covariances = self._covariances(x[kept:])
        _factorise(covariances, kept, self._noise + _JITTER, np.empty(len(y)), whiten)
        self._whiten = whiten
        white = whiten @ y
        self._alpha = white @ whiten
        self._variance = float(white @ white) / len(y) + 1e-12  # Its most likely value.

    def _covariances(self, x: Array, curvature: float = 1 / 3) -> Array:
        """Return the kernel and the constant, with a row per result and a column per row of x.

        Further columns pad the rows to an odd number of blocks. With an even number, the blocks
        of a column would crowd each other out of the processor's cache.
        """
        blocks = padded(len(x), WIDE) // WIDE | 1
        products = aligned(len(self._x) + 1, blocks * WIDE, make=np.empty)
        products[:, len(x) :] = 0
        np.matmul(self._weighted, x.T, products[:-1, : len(x)])
        np.matmul(np.square(x), self._weights, products[-1, : len(x)])
        _apply_kernel(products, self._squares, self._matern, curvature)
        return products[:-1]

    def improve(self) -> None:
        """Take one Rprop step up the weights' posterior, and condition on the results again."""
        x = self._x
        inverse = self._whiten.T @ self._whiten
        d_kernel = np.outer(self._alpha, self._alpha / self._variance) - inverse
        # Without its last term, either kernel is the rate at which it declines with r.
        pull = d_kernel.astype(f32) * (self._covariances(x, curvature=0.0)[:, : len(x)] - CONSTANT)
        # Sum over pairs of pull * squared difference, per column, without forming the differences.
        per_column = (self._weighted * (pull.sum(1)[:, None] * x - pull @ x)).sum(0)
        d_noise = 0.5 * self._noise * d_kernel.trace()
        gradient = np.append(-np.add.reduceat(per_column, self._starts), d_noise)
        gradient -= self._precision * (self._logs - self._prior)
        self._set_logs(self._logs + self._rprop.step(gradient))
        self.condition(x, self._y)

    def fitted(self) -> Array:
        """Return the mean at each of the points conditioned on."""
        return self._y - self._noise * self._alpha

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and standard deviation of the noiseless value at each row."""
        covariances = self._covariances(x)
        moments = np.empty((2, covariances.shape[1]), f32)
        _predict(covariances, self._whiten, self._alpha, self._variance, moments)
        found = moments[:, : len(x)].astype(float)
        return found[0], found[1]


@simd_kernel
def _apply_kernel(products: Array, squares: Array, matern: bool, curvature: float) -> None:
    """Turn the weighted products of two sets of points into their covariances.

    `squares` has the weighted squares of the first set, and the last row those of the second.
    """
    for i in range(len(squares)):
        for j in range(0, products.shape[1], LANES):
            r = maximum(squares[i] + load(products[-1], j) - 2 * load(products[i], j), 0)
            if matern:
                s = sqrt(6 * r)
                store(products[i], j, CONSTANT + (1 + s + curvature * s * s) * exp(0 - s))
            else:
                store(products[i], j, CONSTANT + exp(0 - r))


@simd_kernel
def _predict(covariances: Array, whiten: Array, alpha: Array, variance: float, out: Array) -> None:
    """Write a row of means and a row of standard deviations."""
    for block in range(0, covariances.shape[1], WIDE):
        mean = spread_wide(0)
        left = spread_wide(1 + CONSTANT)
        for i in range(len(alpha)):
            white = spread_wide(0)
            for j in range(i + 1):
                white += whiten[i, j] * load_wide(covariances[j], block)
            left -= white * white
            mean += alpha[i] * load_wide(covariances[i], block)
        store(out[0], block, mean)
        store(out[1], block, sqrt(variance * maximum(left, 1e-6)))


@simd_kernel
def _factorise(covariances: Array, kept: int, noise: float, k: Array, whiten: Array) -> None:
    """Fill in the rows of W after those kept, each from a column of covariances.

    With u = W k over the rows above it, a row is [-u' W, 1] / sqrt(variance + noise - |u|^2).
    """
    for i in range(kept, len(whiten)):
        row = whiten[i]
        for j in range(i):
            k[j] = covariances[j, i - kept]
        left = 1 + CONSTANT + noise
        for above in range(i):
            earlier = whiten[above]
            u = 0.0
            for j in range(above + 1):
                u += earlier[j] * k[j]
            for j in range(above + 1):
                row[j] -= u * earlier[j]
            left -= u * u
        row[i] = 1
        scale = 1 / math.sqrt(left if left > noise else noise)
        for j in range(i + 1):
            row[j] *= scale
