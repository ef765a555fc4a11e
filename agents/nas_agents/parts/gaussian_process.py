"""A Gaussian process that learns how much each group of features matters.

k(x, y) = exp(-sum over groups of weight * squared distance), plus noise, plus a constant.
"""

import numpy as np
from scipy.linalg import lapack

from nas_gym.kernels.jit import Array

NOISE = 0.1  # Its prior median, as a share of the signal's variance.
CONSTANT = 1.0
# Standard deviations of the priors on the logarithms.
WEIGHT_SPREAD, NOISE_SPREAD = 0.6, 1.0


class GaussianProcess:
    """`widths` counts the columns of each group, and `priors` is each weight's prior median.

    The logarithms of the weights and of the noise have normal priors, and are fitted by `improve`.
    """

    def __init__(self, widths: Array, priors: Array) -> None:
        self._starts, self._widths = np.cumsum(widths) - widths, widths
        self._prior = np.log([*priors, NOISE])
        self._precision = np.array([WEIGHT_SPREAD] * len(priors) + [NOISE_SPREAD]) ** -2.0
        self._logs = self._prior.copy()
        self._steps, self._signs = np.full(len(self._prior), 0.3), np.zeros(len(self._prior))

    def _scaled(self, x: Array) -> Array:
        scaled: Array = x * np.repeat(np.exp(self._logs[:-1] / 2), self._widths).astype(np.float32)
        return scaled

    def condition(self, x: Array, y: Array) -> None:
        self._x, self._y = self._scaled(x), y
        self._similar = _similarity(self._x, self._x).astype(float)
        covariance = self._similar + CONSTANT
        covariance.flat[:: len(y) + 1] += np.exp(self._logs[-1]) + 1e-4
        factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        self._whiten: Array = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        white = self._whiten @ y
        self._alpha = self._whiten.T @ white
        self._variance = white @ white / len(y) + 1e-12  # The scale's maximum-likelihood value.

    def improve(self) -> None:
        """One Rprop step up the weights' posterior. What `condition` computed is then stale."""
        slopes = np.outer(self._alpha, self._alpha / self._variance) - self._whiten.T @ self._whiten
        pull = (slopes * self._similar).astype(np.float32)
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
        cross = _similarity(self._scaled(x), self._x) + np.float32(CONSTANT)
        white = cross @ self._whiten.T.astype(np.float32)
        variance = 1 + CONSTANT - np.einsum("ij,ij->i", white, white)
        return cross @ self._alpha, np.sqrt(self._variance * variance.clip(1e-6))


def _similarity(a: Array, b: Array) -> Array:
    exponent = (2 * a) @ b.T
    exponent -= np.einsum("ij,ij->i", a, a)[:, None]
    exponent -= np.einsum("ij,ij->i", b, b)
    similarity: Array = np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)
    return similarity
