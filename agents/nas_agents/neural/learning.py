"""What the learning agents share: their settings, the optimiser and the reward baseline."""

import math
from collections.abc import Sequence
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
    bins: int = 0  # The parts that a long range is cut into. With 0, its order is not used.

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
    # Per search: the learning rate, L2, Adam's two decays to the power of t, and its second decay.
    schedule: Array

    @staticmethod
    def of(values: Array, settings: LearningSettings, decay: float = 0.999) -> "Weights":
        adam = settings.optimizer == "adam"
        own = aligned(*values.shape)
        own[:] = values
        return Weights(
            values=own,
            gradient=aligned(*values.shape[1:]),
            moments=aligned(len(values), 2 * adam, *values.shape[1:]),
            schedule=np.tile(
                [settings.learning_rate, settings.l2, 1.0, 1.0, decay], (len(values), 1)
            ),
        )


def generators(seeds: Sequence[int]) -> list[np.random.Generator]:
    """For drawing each search's initial weights."""
    return [np.random.default_rng([seed, 1]) for seed in seeds]


@simd_inner
def ascend(row: int, layer: Weights) -> None:
    """Take one step up the gradient with a search's weights, and clear the gradient."""
    weights, gradient, moments, schedule = layer
    rate, l2 = f32(schedule[row, 0]), f32(schedule[row, 1])
    w, g = weights[row].reshape(-1), gradient.reshape(-1)
    if moments.shape[1] == 0:
        for k in range(len(w)):
            w[k] += rate * (g[k] - l2 * w[k])
            g[k] = 0
        return
    # Adam (Kingma and Ba, 2014). The floors keep every number clear of the slow subnormal range.
    schedule[row, 2] = max(0.9 * schedule[row, 2], 1e-30)
    decay = schedule[row, 4]
    schedule[row, 3] = max(decay * schedule[row, 3], 1e-30)
    correction = math.sqrt(1 - schedule[row, 3])
    step, epsilon = f32(rate * correction / (1 - schedule[row, 2])), f32(1e-8 * correction)
    m, v = moments[row, 0].reshape(-1), moments[row, 1].reshape(-1)
    for k in range(len(w)):
        slope = g[k] - l2 * w[k] + f32(1e-17)
        m[k] = f32(0.9) * m[k] + f32(0.1) * slope
        v[k] = f32(decay) * v[k] + f32(1 - decay) * slope * slope
        w[k] += step * m[k] / (np.sqrt(v[k]) + epsilon)
        g[k] = 0


class _Moving(NamedTuple):
    mean: Array
    square: Array
    advantage: Array


class Baseline:
    """REINFORCE's exponential moving average of the reward, which starts at the first one."""

    def __init__(self, rows: int, settings: LearningSettings) -> None:
        self._rules = (float(settings.inertia), bool(settings.scale))
        self._counted = "valid" if settings.invalid == "skip" else "evaluated"
        self._moving = _Moving(np.full(rows, math.nan), np.zeros(rows), np.zeros(rows))

    def advantages(self, reward: Array, info: dict[str, Array]) -> tuple[Array, Array]:
        """Which rows learn from this step, and by how much each beat its baseline."""
        counted = flags(info[self._counted])
        _advantages(counted, floats(reward), *self._rules, self._moving)
        return counted, self._moving.advantage


@hot_kernel
def _advantages(rows: Array, reward: Array, inertia: float, scale: bool, moving: _Moving) -> None:
    mean, square, out = moving
    for row in range(len(rows)):
        if rows[row]:
            if math.isnan(mean[row]):
                mean[row] = reward[row]
            out[row] = reward[row] - mean[row]
            mean[row] += (1 - inertia) * out[row]
            if scale:
                square[row] += 0.01 * (out[row] ** 2 - square[row])
                out[row] /= math.sqrt(square[row]) + 1e-6
