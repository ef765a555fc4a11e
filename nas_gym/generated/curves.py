"""Learning curves for the made-up tasks. A curve that does not diverge ends at its task's score.

At a share t of the training, a curve has gone 1 - exp(-(speed * t) ** shape) of its way, rescaled
to end at 1. So quick starters level off early, and with a shape above 1 all start slowly. The speed
follows two choices and the final score. Where good architectures are slow, curves cross.

Each task also has its own amounts of overfitting and of noise, which are both gone at the end, and
its own chances that a poor architecture is stuck at its last score from the start, or diverges.
"""

import math

import numpy as np

from nas_gym.generated import landscapes
from nas_gym.generated.landscapes import INACTIVE, NUMBERS, Landscapes
from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import mix

EPOCHS = 50
_UNTRAINED = 0.1  # The score that every curve starts from.
_POOR = 0.55  # Only architectures that end below this are stuck, or diverge.
# What is drawn for a task...
_PACE, _SHAPE, _CROSSING, _SPREAD, _OVERFITTING, _JITTER, _STUCK, _DIVERGING, _PRICING = range(9)
_SPEED_CHOICES, _COST_CHOICES, _OVERFIT_CHOICE = 10, 12, 14
_TRAITS = 100
# ...and for an architecture. The noise of each epoch follows.
_OWN_SPEED, _FATE, _LAST_EPOCH, _NOISE = range(4)


@inner
def _drawn(seed: int, what: int) -> float:
    """Return a uniform number that is fixed by those two."""
    bits = mix(np.uint64(seed) + np.uint64(what + 1) * np.uint64(0x9E3779B97F4A7C15))
    return float((bits >> np.uint64(11)) / 2**53)


@inner
def _trait(what: int, choices: Array, row: int, tasks: Landscapes) -> float:
    """Return a number from -1 to 1 for the value of one choice, which the task draws."""
    salt = tasks.salts[row]
    c = int(_drawn(salt, what) * tasks.lengths[row])
    if choices[c] == INACTIVE:
        return 0.0
    if tasks.kinds[row, c] >= NUMBERS:
        return float(2 * choices[c] / (tasks.sizes[row, c] - 1) - 1)
    return 2 * _drawn(salt, _TRAITS * (c + 1) + choices[c]) - 1


@inner
def _progress(final: float, t: float, key: int, traits: float, salt: int) -> float:
    """Return how much of its way a curve has gone."""
    crossing = 3 - 6 * _drawn(salt, _CROSSING)
    own = traits + 2 * _drawn(key, _OWN_SPEED) - 1
    speed = 3 * 10 ** _drawn(salt, _PACE)
    speed *= math.exp(0.8 * _drawn(salt, _SPREAD) * own + crossing * (final - 0.5))
    shape = 0.4 + _drawn(salt, _SHAPE)
    return float(math.expm1(-((speed * t) ** shape)) / math.expm1(-(speed**shape)))


@inner
def result_of(choices: Array, level: int, row: int, tasks: Landscapes) -> tuple[float, float]:
    """Return the score at a level, or NaN if the training has diverged, and the cost so far."""
    salt = tasks.salts[row]
    final = landscapes.score_of(choices, row, tasks)
    key = landscapes.deactivate(choices, row, tasks)
    size = _trait(_COST_CHOICES, choices, row, tasks)
    size += _trait(_COST_CHOICES + 1, choices, row, tasks)
    price = math.exp(_drawn(salt, _PRICING) * size)
    epoch = level + 1
    fate = _drawn(key, _FATE) if final < _POOR else 0.5
    if fate < 0.3 * _drawn(salt, _DIVERGING) ** 2:
        last_epoch = 1 + int(EPOCHS * _drawn(key, _LAST_EPOCH) ** 2)
        if epoch >= last_epoch:
            return math.nan, price * last_epoch
    if epoch == EPOCHS or 1 - fate < 0.3 * _drawn(salt, _STUCK) ** 2:
        return final, price * epoch
    t = epoch / EPOCHS
    traits = _trait(_SPEED_CHOICES, choices, row, tasks)
    traits += _trait(_SPEED_CHOICES + 1, choices, row, tasks)
    progress = _progress(final, t, key, traits, salt)
    overfitting = max(_trait(_OVERFIT_CHOICE, choices, row, tasks), 0.0)
    peak = final + 0.3 * _drawn(salt, _OVERFITTING) ** 2 * overfitting * (1 - t)
    noise = 0.08 * _drawn(salt, _JITTER) ** 2 * (2 * _drawn(key, _NOISE + level) - 1) * (1 - t)
    return _UNTRAINED + (peak - _UNTRAINED) * progress + noise, price * epoch


@kernel
def evaluate(
    choices: Array, rows: Array, tasks: Landscapes, streams: Array | None, score: Array, cost: Array
) -> None:
    """Score the flagged rows of `choices` on the first task. Their last choice is the level."""
    point = tasks.points[0]
    for row in range(len(rows)):
        if rows[row]:
            for c in range(choices.shape[1] - 1):
                point[c] = choices[row, c]
            score[row], cost[row] = result_of(point, choices[row, -1], 0, tasks)
            if streams is not None:
                score[row] = landscapes.with_noise(score[row], 0, tasks, streams, row)
