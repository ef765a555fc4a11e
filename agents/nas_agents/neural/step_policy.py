"""Policies for the sequential reductions: an affine map, or a tanh MLP, then a softmax (3.1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_agents.neural.blocks import (
    BLOCK,
    add_blocks,
    copy_blocks,
    differences,
    lowest_bit,
    pick_in_blocks,
    softmax_in_blocks,
)
from nas_agents.neural.learning import LearningSettings, Weights, ascend, generators
from nas_gym import ArgumentError
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel
from nas_gym.kernels.lanes import aligned, padded
from nas_gym.kernels.simd import (
    IMPOSSIBLE,
    add_product,
    clear,
    dot,
    f32,
    logit_gradient,
    tanh,
)
from nas_gym.kernels.streams import seed_streams, uniform


def flat(observation: Any) -> Array:
    """A float32 row per environment, whatever shape the observation has."""
    if isinstance(observation, dict):
        return np.hstack([flat(observation[key]) for key in sorted(observation)])
    array = np.ascontiguousarray(observation, np.float32)
    return array if array.ndim == 2 else array.reshape(len(array), -1)


def size_of(features: int, actions: int, hidden: int, steps: int) -> int:
    """The numbers that one search keeps."""
    first, last = padded(hidden or actions, BLOCK), padded(actions, BLOCK)
    return (features + 1) * first + (hidden + 1) * last + steps * (2 * features + hidden + 2 * last)


class _Now(NamedTuple):
    streams: Array
    observation: Array  # The latest.
    layer: Array  # The first layer's output for it.
    actions: Array


class _Tape(NamedTuple):
    """Each row's episode so far. Steps are the first axis, so that one step writes in order."""

    steps: Array
    changed: Array  # The features that changed,
    change: Array  # by how much,
    starts: Array  # and where each step's changes start.
    units: Array  # Hidden ones, then a 1.
    outputs: Array  # Logits and probabilities.
    taken: Array


class _Slopes(NamedTuple):
    logits: Array
    later: Array  # Of the first layer's output, summed over a step and all after it.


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
        rows, width, last = len(seeds), padded(hidden or actions, BLOCK), padded(actions, BLOCK)
        first = np.zeros((rows, features + 1, width), f32)
        spread = features**-0.5
        first[:, :-1, :hidden] = [
            g.normal(0, spread, (features, hidden)) for g in generators(seeds)
        ]
        self.first = Weights.of(first, settings)
        # A zero last layer makes the first policy uniform.
        self.second = Weights.of(np.zeros((rows, hidden and hidden + 1, last), f32), settings)
        self._entropy = float(settings.entropy)
        self._now = _Now(
            streams=seed_streams(seeds, "policy"),
            observation=np.zeros((rows, features), f32),
            layer=aligned(rows, width),
            actions=np.zeros(rows, np.int64),
        )
        self._tape = _Tape(
            steps=np.zeros(rows, np.int64),
            changed=np.zeros((steps * features + 1, rows), np.int32),
            change=np.zeros((steps * features + 1, rows), f32),
            starts=np.zeros((steps + 1, rows), np.int64),
            units=np.zeros((steps, rows, hidden and hidden + 1), f32),
            outputs=aligned(steps, rows, 2, last),
            taken=np.zeros((steps, rows), np.int64),
        )
        self._layers = self.first.values, self.second.values
        # The last arguments of `act`, which an environment that does not copy passes again.
        self._given: tuple[Any, Any, Any] = None, None, None
        self._slopes = _Slopes(logits=aligned(last), later=aligned(width))

    def act(self, rows: Array, observation: Any, mask: Array) -> Array:
        given = self._given
        if observation is not given[1] or rows is not given[0] or mask is not given[2]:
            given = self._given = (
                flags(rows),
                flat(observation),
                np.ascontiguousarray(mask, np.int8),
            )
            if given[1].shape != self._now.observation.shape:
                raise ArgumentError("the observation is not of the shape that its space declares")
        _act(given[0], given[1], given[2], self._layers[0], self._layers[1], self._now, self._tape)
        return self._now.actions

    def reinforce(self, ended: Array, rows: Array, advantage: Array) -> None:
        """Close the episodes that ended, taking one step on those flagged in `rows`."""
        results = flags(ended), flags(rows), floats(advantage)
        _reinforce(*results, self._entropy, self._slopes, self._tape, self.first, self.second)


@hot_simd_kernel
def _act(
    rows: Array,
    observation: Array,
    mask: Array,
    first: Array,
    second: Array,
    state: _Now,
    tape: _Tape,
) -> None:
    streams, latest, layer, actions = state
    steps, changed, change, starts, units, outputs, taken = tape
    features, hidden = observation.shape[1], units.shape[2] - 1
    # Each stage has its own loop, so that the processor works on several rows at once.
    for row in range(len(rows)):
        if not rows[row]:
            continue
        t, total, before, now = steps[row], layer[row], latest[row], observation[row]
        if t == len(taken):
            raise ValueError("an episode has taken more steps than its reduction declares")
        if t == 0:
            copy_blocks(first[row, features], total)
            clear(before)
        k = starts[t, row]
        for start in range(0, features, 64):
            bits = differences(now, before, start)
            while bits:
                f = start + lowest_bit(bits)
                bits &= bits - 1
                changed[k, row] = f
                change[k, row] = now[f] - before[f]
                before[f] = now[f]
                add_blocks(change[k, row], first[row, f], total)
                k += 1
        starts[t + 1, row] = k

        logits = outputs[t, row, 0]
        if hidden > 0:
            unit = units[t, row]
            for k in range(hidden):
                unit[k] = tanh(total[k])
            unit[hidden] = 1
            clear(logits)
            add_product(unit, second[row], logits)
        else:
            copy_blocks(total, logits)
        allowed = mask[row]
        for k in range(len(allowed)):
            logits[k] = logits[k] if allowed[k] else IMPOSSIBLE
        for k in range(len(allowed), len(logits)):
            logits[k] = IMPOSSIBLE
    for row in range(len(rows)):
        if rows[row]:
            softmax_in_blocks(outputs[steps[row], row, 0], outputs[steps[row], row, 1])
    for row in range(len(rows)):
        if rows[row]:
            t = steps[row]
            actions[row] = pick_in_blocks(outputs[t, row, 1], uniform(streams, row))
            taken[t, row] = actions[row]
            steps[row] += 1


@hot_simd_kernel
def _reinforce(
    ended: Array,
    rows: Array,
    advantage: Array,
    entropy: float,
    slopes: _Slopes,
    tape: _Tape,
    first: Weights,
    second: Weights,
) -> None:
    slope, later_slopes = slopes
    steps, changed, change, starts, units, outputs, taken = tape
    features, hidden = first.values.shape[1] - 1, units.shape[2] - 1
    for row in range(len(rows)):
        length = steps[row]
        if ended[row]:
            steps[row] = 0
        if not rows[row]:
            continue
        clear(later_slopes)
        for t in range(length - 1, -1, -1):
            logits, probabilities = outputs[t, row, 0], outputs[t, row, 1]
            logit_gradient(logits, probabilities, taken[t, row], advantage[row], entropy, slope)
            if hidden > 0:
                unit = units[t, row]
                for k in range(hidden + 1):
                    add_blocks(unit[k], slope, second.gradient[k])
                for k in range(hidden):
                    later_slopes[k] += (f32(1) - unit[k] * unit[k]) * dot(
                        second.values[row, k], slope
                    )
            else:
                add_blocks(f32(1), slope, later_slopes)
            for k in range(starts[t, row], starts[t + 1, row]):
                add_blocks(change[k, row], later_slopes, first.gradient[changed[k, row]])
        copy_blocks(later_slopes, first.gradient[features])
        ascend(row, first)
        if hidden > 0:
            ascend(row, second)
