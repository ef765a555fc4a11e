"""A small Gaussian process for each search of a batch, which predicts the ranks of its trials.

An architecture has coordinates: each choice's value, each ordered choice's position, and how often
each value occurs among choices that share their values. Between two architectures,

    r = the sum over coordinates of weight * min(difference², 1)
    similarity = 1 / (1 + r / 2)²

The weights and the noise climb their posterior. The inverse of the covariance is kept, so that
adding or forgetting a trial costs one pass over it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nas_gym.choices import FEW
from nas_gym.kernels.jit import Array, inlined, simd_inner
from nas_gym.kernels.lanes import LANES, load, minimum, spread, sqrt, store, total
from nas_gym.kernels.simd import clear, copy, dot, f32
from nas_gym.meta.memory import CAPACITY, Memory, remembered
from nas_gym.meta.shapes import Shapes

VALUE, POSITION, COUNT = range(3)  # The kinds of coordinate.
KIND, CHOICE, COUNTED, GROUP = range(4)  # Columns of `axes`. A group shares a weight.
CONSTANT = f32(1)  # The variance of the mean.
_TOTAL_WEIGHT = 0.7  # Before any trial, the choices share this equally.
_NOISE = 0.035  # Before any trial, as a share of the signal's variance.
_LOGS = np.log(np.arange(2 * CAPACITY + 1).clip(1), dtype=f32)


def most_coordinates(width: int) -> int:
    """Return how many a space of that many choices can have."""
    return 2 * width + FEW * (width // 2)


class Models(NamedTuple):
    """Every array has a row per search, apart from the last three, which are scratch space."""

    dimensions: Array
    axes: Array
    priors: Array  # Of each coordinate's weight.
    logs: Array  # Of the factor by which a group's weights differ from those. The last is noise's.
    weights: Array
    noise: Array
    coordinates: Array  # By coordinate and slot.
    inverse: Array
    targets: Array
    alpha: Array  # The inverse times the targets.
    variance: Array  # Of the signal.
    vectors: Array
    pulls: Array
    gradients: Array

    @classmethod
    def empty(cls, rows: int, width: int) -> "Models":
        most = most_coordinates(width)
        return cls(
            dimensions=np.zeros(rows, np.int64),
            axes=np.zeros((rows, most, 4), np.int16),
            priors=np.zeros((rows, most), f32),
            logs=np.zeros((rows, most + 1), f32),
            weights=np.zeros((rows, most), f32),
            noise=np.zeros(rows, f32),
            coordinates=np.zeros((rows, most, CAPACITY), f32),
            inverse=np.zeros((rows, CAPACITY, CAPACITY), f32),
            targets=np.zeros((rows, CAPACITY), f32),
            alpha=np.zeros((rows, CAPACITY), f32),
            variance=np.zeros(rows, f32),
            vectors=np.zeros((2, CAPACITY), f32),
            pulls=np.zeros((CAPACITY, CAPACITY), f32),
            gradients=np.zeros(most + 1, f32),
        )


@simd_inner
def _add_axis(row: int, models: Models, kind: int, choice: int, counted: int, prior: float) -> None:
    j = models.dimensions[row]
    axis = models.axes[row, j]
    axis[KIND] = kind
    axis[CHOICE] = choice
    axis[COUNTED] = counted
    axis[GROUP] = j - counted
    models.priors[row, j] = models.weights[row, j] = prior
    models.dimensions[row] += 1


@simd_inner
def _members(c: int, row: int, shapes: Shapes) -> int:
    """Return the size of the family that begins at choice c, or 0 if none does."""
    members = 0
    for other in range(c, shapes.lengths[row]):
        members += shapes.families[row, other] == c
    return members


@simd_inner
def begin(row: int, shapes: Shapes, models: Models) -> None:
    """Start a model with no trials. Positions and counts differ less, and so weigh more."""
    length = shapes.lengths[row]
    models.dimensions[row] = 0
    for c in range(length):
        size = shapes.sizes[row, c]
        ordered = shapes.ordered[row, c]
        members = _members(c, row, shapes)
        prior = _TOTAL_WEIGHT / length
        if not ordered or size <= FEW:
            _add_axis(row, models, VALUE, c, 0, prior * (0.5 if ordered else 1))
        if ordered:
            _add_axis(row, models, POSITION, c, 0, prior * (3 if size <= FEW else 12))
        elif members > 2 and size <= FEW:
            for value in range(size):
                _add_axis(row, models, COUNT, c, value, prior * members * members / 2)
    clear(models.logs[row])
    models.noise[row] = _NOISE
    models.variance[row] = 1


@simd_inner
def locate(points: Array, row: int, shapes: Shapes, models: Models, out: Array, first: int) -> None:
    """Write the coordinates of the points into the columns of `out`, from `first` on."""
    count = len(points)
    for j in range(models.dimensions[row]):
        kind = models.axes[row, j, KIND]
        c = models.axes[row, j, CHOICE]
        line = out[j, first : first + count]
        if kind == VALUE:
            for k in range(count):
                line[k] = points[k, c]
        elif kind == POSITION:
            step = f32(1 / (shapes.sizes[row, c] - 1))
            for k in range(count):
                line[k] = points[k, c] * step if points[k, c] >= 0 else f32(0.5)
        elif models.axes[row, j, COUNTED] == 0:  # This and the next lines count a family's values.
            share = f32(1 / _members(c, row, shapes))
            for value in range(shapes.sizes[row, c]):
                clear(out[j + value, first : first + count])
            for other in range(c, shapes.lengths[row]):
                if shapes.families[row, other] != c:
                    continue
                for k in range(count):
                    if points[k, other] >= 0:
                        out[j + points[k, other], first + k] += share


@inlined
def similarity(slot: int, others: Array, block: int, row: int, models: Models) -> Any:
    """Return the similarity of one trial to a block of the columns of `others`."""
    own = models.coordinates[row]
    weights = models.weights[row]
    distance = spread(0)
    for j in range(models.dimensions[row]):
        gap = load(others[j], block) - own[j, slot]
        distance += weights[j] * minimum(gap * gap, 1)
    root = 1 + 0.5 * distance
    return 1 / (root * root)


@simd_inner
def _times_inverse(vector: Array, count: int, inverse: Array, out: Array) -> None:
    for block in range(0, count, LANES):
        product = spread(0)
        for k in range(count):
            product += vector[k] * load(inverse[k], block)
        store(out, block, product)


@simd_inner
def _add_outer(vector: Array, scale: float, count: int, inverse: Array) -> None:
    for block in range(0, count, LANES):
        scaled = scale * load(vector, block)
        for k in range(count):
            store(inverse[k], block, load(inverse[k], block) + vector[k] * scaled)


@simd_inner
def _include(slot: int, count: int, row: int, models: Models) -> None:
    """Extend the inverse by a trial. Its row and column there are zeros, as unused ones are."""
    inverse = models.inverse[row]
    noise = models.noise[row]
    covariance = models.vectors[0]
    solved = models.vectors[1]
    for block in range(0, count, LANES):
        similar = similarity(slot, models.coordinates[row], block, row, models)
        store(covariance, block, CONSTANT + similar)
    _times_inverse(covariance, count, inverse, solved)
    explained = spread(0)
    for block in range(0, count, LANES):
        explained += load(covariance, block) * load(solved, block)
    residual_variance = max(1 + CONSTANT + noise - total(explained), noise)
    solved[slot] = -1
    _add_outer(solved, 1 / residual_variance, count, inverse)


@simd_inner
def _exclude(slot: int, row: int, models: Models) -> None:
    inverse = models.inverse[row]
    column = models.vectors[0]
    copy(inverse[slot], column)
    _add_outer(column, -1 / column[slot], CAPACITY, inverse)
    for k in range(CAPACITY):
        inverse[k, slot] = inverse[slot, k] = 0


@simd_inner
def _solve(row: int, memory: Memory, models: Models) -> None:
    """The targets are nearly the normal quantiles of the ranks, so scores may have any scale."""
    count = remembered(row, memory)
    targets = models.targets[row, :count]
    alpha = models.alpha[row]
    for k in range(count):
        below = int(2 * memory.ranks[row, k]) + 1  # In halves, as `_LOGS` is.
        worse = _LOGS[below] - _LOGS[2 * count]
        better = _LOGS[2 * count - below] - _LOGS[2 * count]
        targets[k] = 0.65 * (1 + worse) - 0.7 * (1 + better)
    _times_inverse(targets, count, models.inverse[row], alpha)
    models.variance[row] = (dot(targets, alpha) + f32(0.5)) / f32(count + 1)


@simd_inner
def _ascend(count: int, row: int, models: Models) -> None:
    """Take one step up the posterior of the weights and the noise."""
    inverse = models.inverse[row]
    alpha = models.alpha[row]
    own = models.coordinates[row]
    dimensions = models.dimensions[row]
    gradients = models.gradients
    logs = models.logs[row]
    clear(gradients)
    for a in range(count):
        scale = alpha[a] / models.variance[row]
        gradients[-1] += 0.5 * models.noise[row] * (scale * alpha[a] - inverse[a, a])
        for block in range(0, count, LANES):
            similar = similarity(a, own, block, row, models)
            pull = scale * load(alpha, block) - load(inverse[a], block)
            store(models.pulls[a], block, pull * similar * sqrt(similar))
    for j in range(dimensions):
        sums = spread(0)
        for block in range(0, count, LANES):
            line = load(own[j], block)
            for a in range(count):
                gap = line - own[j, a]
                sums += load(models.pulls[a], block) * minimum(gap * gap, 1)
        gradients[models.axes[row, j, GROUP]] -= 0.5 * models.weights[row, j] * total(sums)
    for j in range(-1, dimensions):
        precision = 1 if j < 0 else 2  # Of the prior on each logarithm.
        gradient = gradients[j] - precision * logs[j]
        logs[j] += min(max(gradient / (precision + 4), -0.5), 0.5)
    for j in range(dimensions):
        models.weights[row, j] = models.priors[row, j] * math.exp(logs[models.axes[row, j, GROUP]])
    models.noise[row] = _NOISE * math.exp(max(logs[-1], f32(-2.5)))


@simd_inner
def learn(slot: int, row: int, shapes: Shapes, memory: Memory, models: Models) -> None:
    """Take in the trial that has just been remembered in that slot."""
    trials = memory.trials[row]
    count = remembered(row, memory)
    if trials == 1:
        clear(models.inverse[row].reshape(-1))
    elif trials > CAPACITY:
        _exclude(slot, row, models)
    locate(memory.points[row, slot : slot + 1], row, shapes, models, models.coordinates[row], slot)
    _include(slot, count, row, models)
    _solve(row, memory, models)
    if trials > 3 and trials % (1 + count // 10) == 0:  # The weights settle as trials add up.
        _ascend(count, row, models)
        clear(models.inverse[row, :count].reshape(-1))
        for k in range(count):
            _include(k, k + 1, row, models)
        _solve(row, memory, models)
