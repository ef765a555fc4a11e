"""A Gaussian process that learns how much each group of features matters.

With r = the sum over groups of weight * squared distance, the kernel is exp(-r), or the Matern 5/2
kernel that is as steep at 0: (1 + s + s^2 / 3) exp(-s), where s^2 = 6 r. Noise and a constant add.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nas_gym.kernels.jit import Array

CONSTANT = 1.0


class Prior(NamedTuple):
    """What is believed before any result. The logarithms of weights and noise are normal."""

    weights: Array  # The median of each group's weight.
    spreads: Array  # The standard deviation of its logarithm.
    noise: float = 0.1  # Its median, as a share of the signal's variance.
    noise_spread: float = 1.0
    matern: bool = False


class GaussianProcess:
    """`widths` counts the columns of each group. `improve` fits the weights and the noise."""

    def __init__(self, widths: Array, prior: Prior) -> None:
        self._starts, self._widths = np.cumsum(widths) - widths, widths
        self._kernel = _matern if prior.matern else _gaussian
        self._prior = np.log([*prior.weights, prior.noise])
        self._precision = np.array([*prior.spreads, prior.noise_spread]) ** -2.0
        self._logs = self._prior.copy()
        self._steps, self._signs = np.full(len(self._prior), 0.3), np.zeros(len(self._prior))

    def _scaled(self, x: Array) -> Array:
        scaled: Array = x * np.repeat(np.exp(self._logs[:-1] / 2), self._widths).astype(np.float32)
        return scaled

    def condition(self, x: Array, y: Array) -> None:
        self._x, self._y = self._scaled(x), y
        similar, self._decline = self._kernel(self._x, self._x)
        covariance = similar.astype(float) + CONSTANT
        covariance.flat[:: len(y) + 1] += np.exp(self._logs[-1]) + 1e-4
        factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        self._whiten: Array = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        white = self._whiten @ y
        self._alpha = self._whiten.T @ white
        self._variance = white @ white / len(y) + 1e-12  # The scale's maximum-likelihood value.

    def improve(self) -> None:
        """One Rprop step up the weights' posterior. What `condition` computed is then stale."""
        slopes = np.outer(self._alpha, self._alpha / self._variance) - self._whiten.T @ self._whiten
        pull = (slopes * self._decline).astype(np.float32)
        # Sum over pairs of pull * squared difference, per column, without forming the differences.
        x = self._x
        per_column = (x * (pull.sum(1)[:, None] * x - pull @ x)).sum(0)
        of_noise = 0.5 * np.exp(self._logs[-1]) * slopes.trace()
        gradient = np.append(-np.add.reduceat(per_column, self._starts), of_noise)
        signs = np.sign(gradient - self._precision * (self._logs - self._prior))
        self._steps = (self._steps * np.where(signs == self._signs, 1.2, 0.5)).clip(0.05, 0.5)
        self._logs += signs * self._steps
        self._signs = signs

    def fitted(self) -> Array:
        """The mean at each of the points conditioned on."""
        means: Array = self._y - np.exp(self._logs[-1]) * self._alpha
        return means

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the noiseless value at each row."""
        cross = self._kernel(self._scaled(x), self._x)[0] + np.float32(CONSTANT)
        white = cross @ self._whiten.T.astype(np.float32)
        variance = 1 + CONSTANT - np.einsum("ij,ij->i", white, white)
        return cross @ self._alpha, np.sqrt(self._variance * variance.clip(1e-6))


def _minus_r(a: Array, b: Array) -> Array:
    found: Array = (2 * a) @ b.T
    found -= np.einsum("ij,ij->i", a, a)[:, None]
    found -= np.einsum("ij,ij->i", b, b)
    return found


def _gaussian(a: Array, b: Array) -> tuple[Array, Array]:
    """The kernel between each two rows, and how fast it declines with r."""
    exponent = _minus_r(a, b)
    similar = np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)
    return similar, similar


def _matern(a: Array, b: Array) -> tuple[Array, Array]:
    r = -_minus_r(a, b).clip(-150, 0)
    s = np.sqrt(6 * r)
    decay = np.exp(-s)
    decline = (1 + s) * decay
    return decline + 2 * r * decay, decline
