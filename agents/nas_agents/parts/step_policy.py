"""Policies for the sequential reductions: an affine map, or a tanh MLP, then a softmax (3.1)."""

from collections.abc import Sequence

import numpy as np

from nas_agents.parts.learning import LearningSettings, Weights, ascend, generators
from nas_agents.parts.simd import (
    IMPOSSIBLE,
    add_product,
    add_scaled,
    clear,
    copy,
    dot,
    f32,
    logit_gradient,
    pick,
    softmax,
    tanh,
)
from nas_gym.kernels.jit import Array, simd_kernel
from nas_gym.kernels.streams import seed_streams, uniform


def _padded(count: int) -> int:
    return -(-count // 32) * 32  # Whole vector registers, with no scalar remainder.


def size_of(features: int, actions: int, hidden: int, steps: int) -> int:
    """The numbers that one search keeps."""
    first, last = _padded(hidden or actions), _padded(actions)
    return (features + 1) * first + (hidden + 1) * last + steps * (2 * features + hidden + 2 * last)


class StepPolicy:
    """The first layer's last row is its bias, and so is the second's. An affine policy has one.

    Consecutive observations differ in a few features. So the first layer's output is updated by
    those alone, and its gradient is the sum over steps of (change in the observation) times (the
    slopes of that step and all later ones).
    """

    def __init__(
        self,
        features: int,
        actions: int,
        steps: int,
        seeds: Sequence[int],
        settings: LearningSettings,
        hidden: int = 0,
    ) -> None:
        rows, width, last = len(seeds), _padded(hidden or actions), _padded(actions)
        first = np.zeros((rows, features + 1, width), f32)
        spread = features**-0.5
        first[:, :-1, :hidden] = [
            g.normal(0, spread, (features, hidden)) for g in generators(seeds)
        ]
        self.first = Weights(first, settings)
        # A zero last layer makes the first policy uniform.
        self.second = Weights(np.zeros((rows, hidden and hidden + 1, last), f32), settings)
        self._entropy = float(settings.entropy)
        self._streams = seed_streams(seeds, "policy")
        self._actions = np.zeros(rows, np.int64)
        # The latest observation, and the first layer's output for it.
        self._now = (np.zeros((rows, features), f32), np.zeros((rows, width), f32))
        self._tape = (
            np.zeros(rows, np.int64),  # Steps so far.
            # The features that changed, by how much, and where each step's changes start.
            np.zeros((rows, steps * features + 1), np.int32),
            np.zeros((rows, steps * features + 1), f32),
            np.zeros((rows, steps + 1), np.int64),
            np.zeros((rows, steps, hidden and hidden + 1), f32),  # Hidden units, then a 1.
            np.zeros((rows, steps, 2, last), f32),  # Logits and probabilities.
            np.zeros((rows, steps), np.int64),  # Actions.
        )
        self._slopes = (np.zeros(last, f32), np.zeros(width, f32))

    def act(self, rows: Array, observation: Array, mask: Array) -> Array:
        weights = (self.first.values, self.second.values)
        state = (self._streams, *self._now, *self._tape)
        _act(rows, observation, mask, *weights, *state, self._actions)
        return self._actions

    def reinforce(self, ended: Array, rows: Array, advantage: Array) -> None:
        """Close the episodes that ended, taking one step on those flagged in `rows`."""
        state = (*self._slopes, *self._tape, *self.first.arrays, *self.second.arrays)
        _reinforce(ended, rows, advantage, self._entropy, *state)


@simd_kernel
def _act(
    rows: Array,
    observation: Array,
    mask: Array,
    first: Array,
    second: Array,
    streams: Array,
    latest: Array,
    layer: Array,
    steps: Array,
    changed: Array,
    change: Array,
    starts: Array,
    units: Array,
    outputs: Array,
    taken: Array,
    actions: Array,
) -> None:
    features, hidden = observation.shape[1], units.shape[2] - 1
    for row in range(len(rows)):
        if not rows[row]:
            continue
        t, total, before, now = steps[row], layer[row], latest[row], observation[row]
        if t == 0:
            copy(first[row, features], total)
            clear(before)
        which, count = changed[row, starts[row, t] :], np.uint64(0)
        for f in range(features):  # No branch: which features changed cannot be predicted.
            which[count] = f
            count += np.uint64(now[f] != before[f])
        starts[row, t + 1] = starts[row, t] + np.int64(count)
        for k in range(starts[row, t], starts[row, t + 1]):
            f = changed[row, k]
            change[row, k], before[f] = now[f] - before[f], now[f]
            add_scaled(change[row, k], first[row, f], total)

        logits, probabilities = outputs[row, t, 0], outputs[row, t, 1]
        if hidden > 0:
            unit = units[row, t]
            for k in range(hidden):
                unit[k] = tanh(total[k])
            unit[hidden] = 1
            clear(logits)
            add_product(unit, second[row], logits)
        else:
            copy(total, logits)
        allowed = mask[row]
        for k in range(len(allowed)):
            logits[k] = logits[k] if allowed[k] else IMPOSSIBLE
        for k in range(len(allowed), len(logits)):
            logits[k] = IMPOSSIBLE
        softmax(logits, probabilities)
        actions[row] = taken[row, t] = pick(probabilities, uniform(streams, row))
        steps[row] += 1


@simd_kernel
def _reinforce(
    ended: Array,
    rows: Array,
    advantage: Array,
    entropy: float,
    slope: Array,
    later_slopes: Array,
    steps: Array,
    changed: Array,
    change: Array,
    starts: Array,
    units: Array,
    outputs: Array,
    taken: Array,
    first: Array,
    first_gradient: Array,
    first_moments: Array,
    first_schedule: Array,
    second: Array,
    second_gradient: Array,
    second_moments: Array,
    second_schedule: Array,
) -> None:
    features, hidden = first.shape[1] - 1, units.shape[2] - 1
    for row in range(len(rows)):
        length = steps[row]
        if ended[row]:
            steps[row] = 0
        if not rows[row]:
            continue
        clear(later_slopes)
        for t in range(length - 1, -1, -1):
            logits, probabilities = outputs[row, t, 0], outputs[row, t, 1]
            logit_gradient(logits, probabilities, taken[row, t], advantage[row], entropy, slope)
            if hidden > 0:
                unit = units[row, t]
                for k in range(hidden + 1):
                    add_scaled(unit[k], slope, second_gradient[k])
                for k in range(hidden):
                    later_slopes[k] += (f32(1) - unit[k] * unit[k]) * dot(second[row, k], slope)
            else:
                add_scaled(f32(1), slope, later_slopes)
            for k in range(starts[row, t], starts[row, t + 1]):
                add_scaled(change[row, k], later_slopes, first_gradient[changed[row, k]])
        copy(later_slopes, first_gradient[features])
        ascend(row, first, first_gradient, first_moments, first_schedule)
        if hidden > 0:
            ascend(row, second, second_gradient, second_moments, second_schedule)
