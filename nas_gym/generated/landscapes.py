"""Made-up spaces and scores, each fixed by a number, with a row of arrays for each.

An architecture's quality is a sum of:

    an effect of each choice's value, which is smooth along a range, and partly common to choices
        that share their values, as a cell's operations do
    ridges, products and bottlenecks between pairs of choices
    a liking for a certain count of a shared value
    noise, which is fixed for each architecture

Its score is 1 / (1 + d), where d is its distance in quality from a peak that a search has found, in
units of the median architecture's. So the optimum is exactly 1, and the median is near 1/2.
With plateaus, d may be rounded, so that scores tie, or capped, so that all poor ones are equal.
Or the task has *needles*: its quality only counts the choices that have one certain value.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import below, mix, normal, uniform

USUAL_CHOICES = 16  # The most of a space, by default.
MAX_CHOICES = 32
MAX_LISTED = 9  # The most values of a list, in a task without needles.
MAX_NAMES = 19  # In a task with needles.
RANGE_SIZE = 1001
NAMES, SHARED, NUMBERS, RANGE = range(4)  # The kinds of choice.
INACTIVE = -1
_MAX_PAIRS = 2 * MAX_CHOICES
_RIDGE, _PRODUCT, _BOTTLENECK = range(3)
_WEIGHT, _CENTRE, _SHARPNESS = range(3)  # Columns of `bowls`.
# Columns of `whole`.
_LIKED, _COUNT, _LIKING, _NOISE, _PEAK, _UNIT, _ROUNDING, _CAP, _HAS_NEEDLES = range(9)
_SAMPLES = 127
_CLIMBS = 3
_STEPS = 200


class Settings(NamedTuple):
    """What a user may set. `GeneratedTask` describes each."""

    noise: float = 0.0
    ruggedness: float = 1.0
    plateaus: float = 0.0
    max_choices: float = USUAL_CHOICES


NOISE, RUGGEDNESS, PLATEAUS, MOST_CHOICES = range(len(Settings._fields))


class Landscapes(NamedTuple):
    """Every array has a row per task, apart from the last four, which are scratch space."""

    settings: Array
    lengths: Array
    salts: Array
    whole: Array
    # For each choice:
    kinds: Array
    sizes: Array
    parents: Array  # It is active unless that choice has its first value. -1 if it always is.
    bowls: Array
    effects: Array  # Of each value of a list, or at even steps along a range.
    traits: Array  # Of each name, from 0 to 1. A number's trait is its position.
    needles: Array  # The first and the last value that counts. Where none matters, all do.
    # For each pair:
    pairs: Array  # Its kind and its two choices.
    strengths: Array  # Its weight and its offset.
    stream: Array
    parts: Array
    points: Array
    qualities: Array

    @classmethod
    def empty(cls, rows: int) -> "Landscapes":
        return cls(
            settings=np.zeros((rows, len(Settings._fields))),
            lengths=np.zeros(rows, np.int64),
            salts=np.zeros(rows, np.uint64),
            whole=np.zeros((rows, 9)),
            kinds=np.zeros((rows, MAX_CHOICES), np.int64),
            sizes=np.zeros((rows, MAX_CHOICES), np.int64),
            parents=np.zeros((rows, MAX_CHOICES), np.int64),
            bowls=np.zeros((rows, MAX_CHOICES, 3)),
            effects=np.zeros((rows, MAX_CHOICES, MAX_LISTED + 1)),
            traits=np.zeros((rows, MAX_CHOICES, MAX_LISTED)),
            needles=np.zeros((rows, MAX_CHOICES, 2), np.int64),
            pairs=np.zeros((rows, _MAX_PAIRS, 3), np.int64),
            strengths=np.zeros((rows, _MAX_PAIRS, 2)),
            stream=np.zeros(1, np.uint64),
            parts=np.zeros((2, MAX_CHOICES)),
            points=np.zeros((2, MAX_CHOICES), np.int16),
            qualities=np.zeros(_SAMPLES),
        )


@inner
def _between(stream: Array, low: float, high: float) -> float:
    """Draw uniformly in the logarithm."""
    return low * math.exp(uniform(stream, 0) * math.log(high / low))


@inner
def _draw_space(stream: Array, row: int, tasks: Landscapes) -> None:
    """A space is like a cell, like a grid of settings, made of ranges, or a mixture."""
    style = below(stream, 0, 4)
    shared_size = 3 + below(stream, 0, MAX_LISTED - 2)
    most = tasks.settings[row, MOST_CHOICES]
    wanted = int(_between(stream, 4, most))
    c = 0
    combinations = 1.0
    while c < most and (c < wanted or combinations < 2000):
        kind = below(stream, 0, 4)
        if uniform(stream, 0) < 0.8 and style < 3:
            kind = SHARED + style
        elif style == 0:
            kind = NAMES
        size = 2 + int((MAX_LISTED - 1) * uniform(stream, 0) ** (3 if kind == NAMES else 1.5))
        if kind == NUMBERS:
            size = max(size, 3)
        tasks.kinds[row, c] = kind
        tasks.sizes[row, c] = (
            shared_size if kind == SHARED else RANGE_SIZE if kind == RANGE else size
        )
        combinations *= tasks.sizes[row, c]
        c += 1
    tasks.lengths[row] = c
    conditional = uniform(stream, 0) < 0.25
    for child in range(c):
        parent = below(stream, 0, c)
        can_switch = parent < child and tasks.kinds[row, parent] != RANGE
        if conditional and can_switch and tasks.parents[row, parent] < 0:
            tasks.parents[row, child] = parent
        else:
            tasks.parents[row, child] = -1


@inner
def _draw_effects(stream: Array, row: int, tasks: Landscapes) -> None:
    unevenness = 0.2 + uniform(stream, 0)
    roughness = _between(stream, 0.03, 0.7)
    common = uniform(stream, 0) ** 0.5  # The share of a shared value's effect that is common.
    common_seed = mix(stream[0])
    for c in range(tasks.lengths[row]):
        kind = tasks.kinds[row, c]
        weight = math.exp(normal(stream, 0) * unevenness * (0.5 if kind == SHARED else 1.0))
        ordered = kind >= NUMBERS
        tasks.bowls[row, c, _WEIGHT] = 6 * weight * ordered
        tasks.bowls[row, c, _CENTRE] = 1.4 * uniform(stream, 0) - 0.2
        tasks.bowls[row, c, _SHARPNESS] = uniform(stream, 0) ** 2
        for value in range(MAX_LISTED):
            effect = normal(stream, 0) * (roughness if ordered else 1.0)
            trait = uniform(stream, 0)
            if kind == SHARED:
                own = stream[0]
                stream[0] = mix(common_seed + np.uint64(value))
                effect = common * normal(stream, 0) + math.sqrt(1 - common**2) * effect
                trait = uniform(stream, 0)
                stream[0] = own
            tasks.effects[row, c, value] = weight * effect
            tasks.traits[row, c, value] = trait


@inner
def _draw_interactions(stream: Array, row: int, tasks: Landscapes) -> None:
    length = tasks.lengths[row]
    ruggedness = tasks.settings[row, RUGGEDNESS] * _between(stream, 0.1, 1.2)
    for pair in range(2 * length):
        a = below(stream, 0, length)
        b = (a + 1 + below(stream, 0, length - 1)) % length
        both_ordered = min(tasks.kinds[row, a], tasks.kinds[row, b]) >= NUMBERS
        kind = _PRODUCT + below(stream, 0, 2)
        if both_ordered and uniform(stream, 0) < 0.5:
            kind = _RIDGE
        tasks.pairs[row, pair, 0] = kind
        tasks.pairs[row, pair, 1] = a
        tasks.pairs[row, pair, 2] = b
        tasks.strengths[row, pair, 0] = ruggedness * normal(stream, 0) * (uniform(stream, 0) < 0.6)
        tasks.strengths[row, pair, 1] = 0.3 * normal(stream, 0)
    tasks.whole[row, _LIKED] = below(stream, 0, 3)
    tasks.whole[row, _COUNT] = below(stream, 0, 3)
    tasks.whole[row, _LIKING] = uniform(stream, 0) * (uniform(stream, 0) < 0.5)


@inner
def deactivate(choices: Array, row: int, tasks: Landscapes) -> int:
    """Mark the choices that have no effect, and return the architecture's key."""
    key = tasks.salts[row]
    for c in range(tasks.lengths[row]):
        parent = tasks.parents[row, c]
        if parent >= 0 and choices[parent] == 0:
            choices[c] = INACTIVE
        key = key * np.uint64(0x9E3779B97F4A7C15) + np.uint64(choices[c] + 2)
    return int(np.int64(mix(key) >> np.uint64(1)))


@inner
def _quality(choices: Array, row: int, tasks: Landscapes) -> float:
    key = deactivate(choices, row, tasks)
    effects = tasks.parts[0]
    traits = tasks.parts[1]
    whole = tasks.whole[row]
    total = 0.0
    count = 0
    for c in range(tasks.lengths[row]):
        kind = tasks.kinds[row, c]
        size = tasks.sizes[row, c]
        value = size // 2 if choices[c] == INACTIVE else choices[c]
        if kind < NUMBERS:
            traits[c] = tasks.traits[row, c, value]
            effects[c] = tasks.effects[row, c, value]
            count += kind == SHARED and value == whole[_LIKED]
        else:
            traits[c] = value / (size - 1)
            place = traits[c] * (MAX_LISTED - 1) if kind == RANGE else float(value)
            low = int(place)
            step = tasks.effects[row, c, low + 1] - tasks.effects[row, c, low]
            gap = abs(traits[c] - tasks.bowls[row, c, _CENTRE])
            sharp = tasks.bowls[row, c, _SHARPNESS]
            bowl = tasks.bowls[row, c, _WEIGHT] * gap * (0.7 * sharp + (1 - sharp) * gap)
            effects[c] = tasks.effects[row, c, low] + (place - low) * step - bowl
        total += effects[c]
    for pair in range(2 * tasks.lengths[row]):
        kind = tasks.pairs[row, pair, 0]
        a = tasks.pairs[row, pair, 1]
        b = tasks.pairs[row, pair, 2]
        weight = tasks.strengths[row, pair, 0]
        offset = tasks.strengths[row, pair, 1]
        if kind == _RIDGE:
            other = traits[b] if weight > 0 else 1 - traits[b]
            total -= 5 * abs(weight) * (traits[a] - other - offset) ** 2
        elif kind == _PRODUCT:
            total += 10 * weight * (traits[a] - 0.5) * (traits[b] - 0.5)
        else:
            total += 1.5 * abs(weight) * min(effects[a], effects[b] + offset)
    total -= whole[_LIKING] * abs(count - whole[_COUNT])
    # The sum of three uniform draws, from the key's bits, is nearly normal.
    bits = (key & 0xFFFFF) + (key >> 20 & 0xFFFFF) + (key >> 40 & 0xFFFFF)
    return float(total + whole[_NOISE] * (2 * bits / 2**20 - 3))


@inner
def _needles_missed(choices: Array, row: int, tasks: Landscapes) -> int:
    missed = 0
    for c in range(tasks.lengths[row]):
        missed += not tasks.needles[row, c, 0] <= choices[c] <= tasks.needles[row, c, 1]
    return missed


@inner
def score_of(choices: Array, row: int, tasks: Landscapes) -> float:
    """Return an architecture's score. Its inactive choices are marked as such."""
    whole = tasks.whole[row]
    if whole[_HAS_NEEDLES]:
        return float(1 / (1 + _needles_missed(choices, row, tasks) / whole[_UNIT]))
    distance = min(abs(whole[_PEAK] - _quality(choices, row, tasks)) / whole[_UNIT], whole[_CAP])
    if whole[_ROUNDING]:
        distance = whole[_ROUNDING] * math.floor(distance / whole[_ROUNDING] + 0.5)
    return float(1 / (1 + distance))


@inner
def with_noise(score: float, row: int, tasks: Landscapes, streams: Array, stream: int) -> float:
    """Return a score as one run measures it. Without noise, nothing is drawn."""
    if not tasks.settings[row, NOISE]:
        return score
    return float(score + tasks.settings[row, NOISE] * normal(streams, stream))


@inner
def _draw_point(stream: Array, row: int, tasks: Landscapes, point: Array) -> None:
    for c in range(tasks.lengths[row]):
        point[c] = below(stream, 0, tasks.sizes[row, c])


@inner
def _climb(stream: Array, row: int, tasks: Landscapes) -> float:
    """Return the quality that a hill climber reaches from a uniform start."""
    best = tasks.points[0]
    trial = tasks.points[1]
    length = tasks.lengths[row]
    _draw_point(stream, row, tasks, best)
    top = -math.inf
    steps = _STEPS * max(length, USUAL_CHOICES) // USUAL_CHOICES
    for step in range(steps):
        for c in range(length):
            trial[c] = max(best[c], 0)
        for _ in range(1 + (step % 3 == 2)):
            c = below(stream, 0, length)
            trial[c] = below(stream, 0, tasks.sizes[row, c])
            if tasks.kinds[row, c] == RANGE and 2 * step > steps:
                trial[c] = min(max(best[c] + (trial[c] - 500) // 4, 0), RANGE_SIZE - 1)
        quality = _quality(trial, row, tasks)
        if quality > top:
            top = quality
            for c in range(length):
                best[c] = trial[c]
    return top


@inner
def _draw_scale(stream: Array, row: int, tasks: Landscapes) -> None:
    whole = tasks.whole[row]
    qualities = tasks.qualities
    whole[_NOISE] = 0
    for k in range(_SAMPLES):  # Kept in ascending order.
        _draw_point(stream, row, tasks, tasks.points[0])
        quality = _quality(tasks.points[0], row, tasks)
        while k > 0 and qualities[k - 1] > quality:
            qualities[k] = qualities[k - 1]
            k -= 1
        qualities[k] = quality
    median = qualities[_SAMPLES // 2]
    whole[_NOISE] = _between(stream, 0.02, 0.4) * (qualities[_SAMPLES * 5 // 6] - median)
    whole[_PEAK] = -math.inf
    for _ in range(_CLIMBS):
        whole[_PEAK] = max(whole[_PEAK], _climb(stream, row, tasks))
    whole[_UNIT] = max(whole[_PEAK] - median, 1e-9)


@inner
def _draw_plateaus(stream: Array, row: int, tasks: Landscapes) -> None:
    chance = tasks.settings[row, PLATEAUS]
    is_rounded = uniform(stream, 0) < chance
    is_capped = uniform(stream, 0) < chance
    tasks.whole[row, _ROUNDING] = _between(stream, 0.02, 0.3) if is_rounded else 0
    tasks.whole[row, _CAP] = _between(stream, 0.6, 1.4) if is_capped else math.inf
    tasks.whole[row, _HAS_NEEDLES] = uniform(stream, 0) < chance / 3


@inner
def _draw_needles(stream: Array, row: int, tasks: Landscapes) -> None:
    """Lists of names grow longer, and conditions go. Choices that share values share a needle."""
    names = 2 + below(stream, 0, MAX_NAMES - 1)
    density = 0.2 + uniform(stream, 0)
    shared_position = uniform(stream, 0)
    usually_missed = 0.0
    for c in range(tasks.lengths[row]):
        kind = tasks.kinds[row, c]
        tasks.parents[row, c] = -1
        if kind < NUMBERS:
            tasks.sizes[row, c] = max(tasks.sizes[row, c], names)
        size = tasks.sizes[row, c]
        width = size // 8 if kind == RANGE else 1
        if c > 0 and uniform(stream, 0) > density:
            width = size
        position = shared_position if kind == SHARED else uniform(stream, 0)
        first = int(position * (size - width + 1))
        tasks.needles[row, c, 0] = first
        tasks.needles[row, c, 1] = first + width - 1
        usually_missed += 1 - width / size
    tasks.whole[row, _UNIT] = math.floor(usually_missed + 0.5)


@kernel
def generate(number: int, row: int, tasks: Landscapes) -> None:
    """Make the row the task of that number, under the row's `settings`."""
    stream = tasks.stream
    stream[0] = tasks.salts[row] = mix(np.uint64(number) + np.uint64(1))
    _draw_space(stream, row, tasks)
    _draw_effects(stream, row, tasks)
    _draw_interactions(stream, row, tasks)
    _draw_scale(stream, row, tasks)
    _draw_plateaus(stream, row, tasks)
    if tasks.whole[row, _HAS_NEEDLES]:
        _draw_needles(stream, row, tasks)


@kernel
def evaluate(
    choices: Array, rows: Array, tasks: Landscapes, streams: Array | None, score: Array
) -> None:
    """Score the flagged rows of `choices` on the first task. `streams` give the noise."""
    point = tasks.points[0]
    for row in range(len(rows)):
        if rows[row]:
            for c in range(choices.shape[1]):
                point[c] = choices[row, c]
            score[row] = score_of(point, 0, tasks)
            if streams is not None:
                score[row] = with_noise(score[row], 0, tasks, streams, row)
