"""What a policy sees of each candidate. Every feature means the same in any space.

They follow from the candidates and from the order of the search's own results, and run from 0 to 1.
"""

from typing import Any, NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, inlined, simd_inner, simd_kernel
from nas_gym.kernels.lanes import (
    LANES,
    above,
    highest,
    load,
    maximum,
    minimum,
    padded,
    spread,
    sqrt,
    store,
)
from nas_gym.kernels.simd import clear, f32
from nas_gym.meta import model
from nas_gym.meta.candidates import Candidates
from nas_gym.meta.memory import CAPACITY, Memory, remembered
from nas_gym.meta.model import Models
from nas_gym.meta.shapes import Shapes

FEATURES = (
    # Of the candidate:
    "prediction",
    "lead",
    "uncertainty",
    "relative prediction",
    "relative uncertainty",
    "nearby results",
    "similarity to the best",
    "similarity to the nearest",
    # Of the search, and so the same for every candidate:
    "model fit",
    "noise",
    "trials",
    "stagnation",
    "budget spent",
)
(
    PREDICTION,
    LEAD,
    UNCERTAINTY,
    RELATIVE_PREDICTION,
    RELATIVE_UNCERTAINTY,
    NEARBY,
    TO_BEST,
    TO_NEAREST,
    FIT,
    NOISE,
    TRIALS,
    STAGNATION,
    SPENT,
) = range(len(FEATURES))
MAX_CANDIDATES = 256
_MEAN, _DEVIATION, _BOUND, _AHEAD = range(4)  # Rows of `lines`.
TRIAL_FEATURES = ("made", "scored", "rank", "recency")
RELATIONS = ("similarity", "values that differ", "distance along ranges", "counts that differ")


class Workspace(NamedTuple):
    """Scratch space for one search, with a column per candidate."""

    coordinates: Array
    covariances: Array  # With each trial.
    lines: Array
    features: Array

    @classmethod
    def empty(cls, width: int, candidates: int) -> "Workspace":
        candidates = padded(candidates)
        return cls(
            coordinates=np.zeros((model.most_coordinates(width), candidates), f32),
            covariances=np.zeros((CAPACITY, candidates), f32),
            lines=np.zeros((4, candidates), f32),
            features=np.zeros((len(FEATURES), candidates), f32),
        )


@simd_inner
def _unit(x: np.float32) -> np.float32:
    x = x if x > f32(0) else f32(0)
    return x if x < f32(1) else f32(1)


@inlined
def _clipped(x: Any) -> Any:
    return minimum(maximum(x, 0), 1)


@simd_inner
def _of_neighbours(block: int, row: int, memory: Memory, models: Models, work: Workspace) -> None:
    """Fill in the covariances, and the features that come from similarities alone."""
    count = remembered(row, memory)
    weights = spread(0.02)  # With no trial nearby, the result is the middle rank.
    ranks = spread(0.01)
    nearest = to_best = spread(0)
    for slot in range(count):
        similar = model.similarity(slot, work.coordinates, block, row, models)
        store(work.covariances[slot], block, similar + model.CONSTANT)
        weight = similar * similar
        weight *= weight
        weight *= weight
        weights += weight
        ranks += weight * ((memory.ranks[row, slot] + 0.5) / count)
        nearest = maximum(nearest, similar)
    if count:
        to_best = load(work.covariances[memory.order[row, 0]], block) - model.CONSTANT
    store(work.features[NEARBY], block, _clipped(ranks / weights))
    store(work.features[TO_NEAREST], block, _clipped(nearest))
    store(work.features[TO_BEST], block, _clipped(to_best))


@simd_inner
def _predict(block: int, count: int, row: int, models: Models, work: Workspace) -> None:
    """Fill in the mean and the standard deviation."""
    covariances = work.covariances
    inverse = models.inverse[row]
    mean = explained = spread(0)
    for slot in range(count):
        own = load(covariances[slot], block)
        mean += models.alpha[row, slot] * own
        # The inverse is symmetric, so the part below its diagonal counts twice.
        solved = 0.5 * inverse[slot, slot] * own
        for other in range(slot):
            solved += inverse[slot, other] * load(covariances[other], block)
        explained += 2 * solved * own
    variance = models.variance[row] * maximum(1 + model.CONSTANT - explained, 1e-4)
    store(work.lines[_MEAN], block, mean)
    store(work.lines[_DEVIATION], block, sqrt(variance))


@simd_inner
def _of_the_model(candidates: int, count: int, row: int, models: Models, work: Workspace) -> None:
    means = work.lines[_MEAN]
    deviations = work.lines[_DEVIATION]
    features = work.features
    best = f32(-10 if count else 0)
    for slot in range(count):
        best = max(best, models.targets[row, slot] - models.noise[row] * models.alpha[row, slot])
    for k in range(candidates, len(means)):  # The padding must not count.
        means[k] = -100
        deviations[k] = 0
    top_mean = top_deviation = spread(-100)
    for block in range(0, candidates, LANES):
        top_mean = maximum(top_mean, load(means, block))
        top_deviation = maximum(top_deviation, load(deviations, block))
    for block in range(0, candidates, LANES):
        mean = load(means, block)
        deviation = load(deviations, block)
        store(features[PREDICTION], block, _clipped(0.5 + mean / 8))
        store(features[LEAD], block, _clipped(0.75 + (mean - best) / 4))
        store(features[UNCERTAINTY], block, _clipped(deviation / 2))
        store(features[RELATIVE_PREDICTION], block, _clipped(1 / (1 + highest(top_mean) - mean)))
        store(features[RELATIVE_UNCERTAINTY], block, _clipped(deviation / highest(top_deviation)))


@simd_inner
def _of_the_search(
    queries: float, row: int, memory: Memory, models: Models, features: Array
) -> None:
    count = remembered(row, memory)
    trials = memory.trials[row]
    error = signal = f32(1)
    for slot in range(count):  # The error of predicting each trial from all the others.
        error += (models.alpha[row, slot] / models.inverse[row, slot, slot]) ** 2
        signal += models.targets[row, slot] ** 2
    stagnant = trials - memory.improved[row]
    for block in range(0, features.shape[1], LANES):
        store(features[FIT], block, signal / (signal + error))
        store(features[NOISE], block, models.noise[row] / (models.noise[row] + 0.1))
        store(features[TRIALS], block, trials / (trials + 25))
        store(features[STAGNATION], block, stagnant / (stagnant + 10))
        store(features[SPENT], block, min(trials / queries, 1))


@simd_inner
def _rank_by_promise(work: Workspace, order: Array) -> None:
    """Put the candidates in order of prediction plus uncertainty, the highest first."""
    bounds = work.lines[_BOUND]
    ahead = work.lines[_AHEAD]
    for k in range(len(bounds)):  # The last bits become the index, so that no two are equal.
        bounds[k] = 50 + work.lines[_MEAN, k] + 2.5 * work.lines[_DEVIATION, k]
    bits = bounds.view(np.int32)
    for k in range(len(bounds)):
        bits[k] = bits[k] & -MAX_CANDIDATES | k
    for block in range(0, len(order), LANES):
        own = load(bounds, block)
        count = spread(0)
        for k in range(len(order)):
            count += above(bounds[k], own)
        store(ahead, block, count)
    for k in range(len(order)):
        order[int(ahead[k])] = k


@simd_inner
def _relate(
    row: int, memory: Memory, models: Models, work: Workspace, order: Array, out: Array
) -> None:
    """Fill in `out[action, slot, relation]`."""
    count = remembered(row, memory)
    sums = work.lines
    clear(out.reshape(-1))
    for slot in range(count):
        clear(sums.reshape(-1))
        values = positions = 0
        families = 0
        for j in range(models.dimensions[row]):
            kind = models.axes[row, j, model.KIND]
            own = models.coordinates[row, j, slot]
            values += kind == model.VALUE
            positions += kind == model.POSITION
            families += kind == model.COUNT and models.axes[row, j, model.COUNTED] == 0
            for k in range(len(out)):
                sums[kind, k] += _unit(abs(work.coordinates[j, k] - own))
        for action, k in enumerate(order):
            out[action, slot, 0] = _unit(work.covariances[slot, k] - model.CONSTANT)
            out[action, slot, 1] = _unit(sums[model.VALUE, k] / f32(max(values, 1)))
            out[action, slot, 2] = _unit(sums[model.POSITION, k] / f32(max(positions, 1)))
            out[action, slot, 3] = _unit(sums[model.COUNT, k] / f32(max(2 * families, 1)))


@simd_inner
def _list_trials(row: int, memory: Memory, out: Array) -> None:
    """Fill in `out[slot, feature]`."""
    count = remembered(row, memory)
    clear(out.reshape(-1))
    for slot in range(count):
        out[slot, 0] = 1
        out[slot, 1] = memory.gains[row, slot] > -1e308
        out[slot, 2] = (memory.ranks[row, slot] + 0.5) / count
        out[slot, 3] = 10 / (10 + memory.trials[row] - memory.numbers[row, slot])


@simd_kernel
def observe(
    rows: Array,
    queries: float,
    shapes: Shapes,
    memory: Memory,
    models: Models,
    offered: Candidates,
    order: Array,
    work: Workspace,
    features: Array,
    trials: Array,
    relations: Array,
) -> None:
    """Fill in the observations of the flagged searches. The last two arrays may have no rows."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        count = remembered(row, memory)
        model.locate(offered.points[row], row, shapes, models, work.coordinates, 0)
        for block in range(0, features.shape[1], LANES):
            _of_neighbours(block, row, memory, models, work)
            _predict(block, count, row, models, work)
        _of_the_model(features.shape[1], count, row, models, work)
        _of_the_search(queries, row, memory, models, work.features)
        _rank_by_promise(work, offered.promising[row])
        for k in range(features.shape[1]):
            for feature in range(len(FEATURES)):
                features[row, k, feature] = work.features[feature, order[row, k]]
        if len(relations):
            _list_trials(row, memory, trials[row])
            _relate(row, memory, models, work, order[row], relations[row])
