"""What the learning agents share: their settings, the optimiser and the reward baseline."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array, flags, floats, hot_kernel, simd_inner
from nas_gym.kernels.lanes import aligned
from nas_gym.kernels.simd import f32

MAX_WEIGHTS = 2**25  # In one batch: with Adam's moments, 400 MB.


@dataclass(frozen=True)
class LearningSettings:
    learning_rate: float = 0.01
    optimizer: str = "adam"  # Or "sgd".
    entropy: float = 0.01  # Weight of the entropy bonus.
    l2: float = 0.0  # The objective loses l2 / 2 times the sum of the squared weights.
    inertia: float = 0.95  # Of REINFORCE's moving-average baseline.
    scale: bool = False  # Whether REINFORCE divides advantages by their moving root mean square.
    invalid: str = "skip"  # REINFORCE ignores invalid architectures, or can "penalise" them.
    bins: int = 0  # The parts that an ordered choice is cut into. With 0, order is not used.

    def __post_init__(self) -> None:
        checks.number("learning_rate", self.learning_rate, 0, 1000)
        checks.one_of("optimizer", self.optimizer, ("adam", "sgd"))
        checks.number("entropy", self.entropy, 0, 1000)
        checks.number("l2", self.l2, 0, 1000)
        checks.number("inertia", self.inertia, 0, 1)
        checks.flag("scale", self.scale)
        checks.one_of("invalid", self.invalid, ("skip", "penalise"))
        checks.integer("bins", self.bins, 0, 4096)


def searches_that_fit(weights: int) -> int:
    if weights > MAX_WEIGHTS:
        raise ArgumentError(
            f"the policy would need {weights:,} numbers here, over the limit of {MAX_WEIGHTS:,}: "
            "use a smaller space, horizon or network"
        )
    return MAX_WEIGHTS // weights


class Weights(NamedTuple):
    """A matrix per search, with its optimiser's state and one gradient that the searches reuse."""

    values: Array
    gradient: Array
    moments: Array
    # Per search: the learning rate, L2, and Adam's beta1 ** t, beta2 ** t and beta2.
    schedule: Array

    @staticmethod
    def of(values: Array, settings: LearningSettings, beta2: float = 0.999) -> "Weights":
        searches, *shape = values.shape
        own = aligned(searches, *shape)
        own[:] = values
        moments = aligned(searches, 2 if settings.optimizer == "adam" else 0, *shape)
        schedule = np.tile([settings.learning_rate, settings.l2, 1.0, 1.0, beta2], (searches, 1))
        return Weights(own, aligned(*shape), moments, schedule)


@simd_inner
def ascend(row: int, layer: Weights) -> None:
    """Take one step up the gradient with a search's weights, and clear the gradient."""
    weights, gradient, moments, schedule = layer
    rate = f32(schedule[row, 0])
    l2 = f32(schedule[row, 1])
    w = weights[row].reshape(-1)
    g = gradient.reshape(-1)
    if moments.shape[1] == 0:
        for k in range(len(w)):
            w[k] += rate * (g[k] - l2 * w[k])
            g[k] = 0
        return
    # Adam (Kingma and Ba, 2014). The floors keep every number clear of the slow subnormal range.
    beta2 = schedule[row, 4]
    schedule[row, 2] = max(0.9 * schedule[row, 2], 1e-30)
    schedule[row, 3] = max(beta2 * schedule[row, 3], 1e-30)
    correction = math.sqrt(1 - schedule[row, 3])
    step = f32(rate * correction / (1 - schedule[row, 2]))
    epsilon = f32(1e-8 * correction)
    m = moments[row, 0].reshape(-1)
    v = moments[row, 1].reshape(-1)
    for k in range(len(w)):
        grad = g[k] - l2 * w[k] + f32(1e-17)
        m[k] = f32(0.9) * m[k] + f32(0.1) * grad
        v[k] = f32(beta2) * v[k] + f32(1 - beta2) * grad * grad
        w[k] += step * m[k] / (np.sqrt(v[k]) + epsilon)
        g[k] = 0


class Baseline:
    """REINFORCE's exponential moving average of the reward, which starts at the first one."""

    def __init__(self, rows: int, settings: LearningSettings) -> None:
        self._inertia = float(settings.inertia)
        self._scale = bool(settings.scale)
        self._counted = "valid" if settings.invalid == "skip" else "evaluated"
        # The mean reward, the mean square of the advantages, and the last advantage.
        self._state = np.full(rows, math.nan), np.zeros(rows), np.zeros(rows)

    def advantages(self, reward: Array, info: dict[str, Array]) -> tuple[Array, Array]:
        """Return a mask of the rows that learn from this step, and the advantage of each."""
        counted = flags(info[self._counted])
        _advantages(counted, floats(reward), self._inertia, self._scale, *self._state)
        return counted, self._state[-1]


@hot_kernel
def _advantages(
    rows: Array, reward: Array, inertia: float, scale: bool, mean: Array, square: Array, out: Array
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            if math.isnan(mean[row]):
                mean[row] = reward[row]
            out[row] = reward[row] - mean[row]
            mean[row] += (1 - inertia) * out[row]
            if scale:
                square[row] += 0.01 * (out[row] ** 2 - square[row])
                out[row] /= math.sqrt(square[row]) + 1e-6
