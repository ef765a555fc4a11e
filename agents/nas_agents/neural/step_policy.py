"""Policies for the sequential reductions: an affine map, or a tanh MLP, then a softmax (3.1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_agents.neural import blocks
from nas_agents.neural.learning import LearningSettings, Weights, ascend
from nas_gym import ArgumentError
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel
from nas_gym.kernels.lanes import aligned, padded
from nas_gym.kernels.simd import IMPOSSIBLE, add_product, clear, dot, f32, logit_gradient, tanh
from nas_gym.kernels.streams import seed_streams, uniform


def flat(observation: Any) -> Array:
    """Return a float32 row per environment, whatever shape the observation has."""
    if isinstance(observation, dict):
        return np.hstack([flat(observation[key]) for key in sorted(observation)])
    array = np.ascontiguousarray(observation, np.float32)
    return array if array.ndim == 2 else array.reshape(len(array), -1)


def size_of(features: int, actions: int, hidden: int, steps: int) -> int:
    """Count the numbers that one search keeps."""
    first = padded(hidden or actions, blocks.SIZE)
    last = padded(actions, blocks.SIZE)
    return (features + 1) * first + (hidden + 1) * last + steps * (2 * features + hidden + 2 * last)


class _Now(NamedTuple):
    streams: Array
    observation: Array  # The latest.
    sums: Array  # The first layer's output for it.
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


class StepPolicy:
    """The first layer's last row is its bias, and so is the second's. An affine policy has one.

    Consecutive observations differ in a few features. So the first layer's output is updated by
    those alone, and its gradient is the sum over steps of (change in the observation) times (the
    gradients of that step and all later ones).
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
        rows = len(seeds)
        width = padded(hidden or actions, blocks.SIZE)
        last = padded(actions, blocks.SIZE)
        second_inputs = hidden + 1 if hidden else 0
        first = np.zeros((rows, features + 1, width), f32)
        for row, seed in enumerate(seeds):
            rng = np.random.default_rng([seed, 1])
            first[row, :-1, :hidden] = rng.normal(0, features**-0.5, (features, hidden))
        self.first = Weights.of(first, settings)
        # A zero last layer makes the first policy uniform.
        self.second = Weights.of(np.zeros((rows, second_inputs, last), f32), settings)
        self._entropy = float(settings.entropy)
        self._now = _Now(
            streams=seed_streams(seeds, "policy"),
            observation=np.zeros((rows, features), f32),
            sums=aligned(rows, width),
            actions=np.zeros(rows, np.int64),
        )
        self._tape = _Tape(
            steps=np.zeros(rows, np.int64),
            changed=np.zeros((steps * features + 1, rows), np.int32),
            change=np.zeros((steps * features + 1, rows), f32),
            starts=np.zeros((steps + 1, rows), np.int64),
            units=np.zeros((steps, rows, second_inputs), f32),
            outputs=aligned(steps, rows, 2, last),
            taken=np.zeros((steps, rows), np.int64),
        )
        # The gradient of the logits, and that of the first layer's output over all later steps.
        self._scratch = aligned(last), aligned(width)
        # The last arguments of `act`, which an environment that does not copy passes again.
        self._given: tuple[Any, Any, Any] = None, None, None

    def act(self, rows: Array, observation: Any, mask: Array) -> Array:
        given = self._given
        if observation is not given[1] or rows is not given[0] or mask is not given[2]:
            given = flags(rows), flat(observation), np.ascontiguousarray(mask, np.int8)
            if given[1].shape != self._now.observation.shape:
                raise ArgumentError("the observation is not of the shape that its space declares")
            self._given = given
        _act(*given, self.first.values, self.second.values, self._now, self._tape)
        return self._now.actions

    def reinforce(self, ended: Array, rows: Array, advantage: Array) -> None:
        """Close the episodes that ended, and take one step on those in the mask `rows`."""
        results = flags(ended), flags(rows), floats(advantage)
        _reinforce(*results, self._entropy, self._scratch, self._tape, self.first, self.second)


@hot_simd_kernel
def _act(
    rows: Array, obs: Array, mask: Array, first: Array, second: Array, now: _Now, tape: _Tape
) -> None:
    steps, changed, change, starts, units, outputs, taken = tape
    features = obs.shape[1]
    hidden = units.shape[2] - 1
    # Each stage has its own loop, so that the processor works on several rows at once.
    for row in range(len(rows)):
        if not rows[row]:
            continue
        t = steps[row]
        sums = now.sums[row]
        before = now.observation[row]
        if t == len(taken):
            raise ValueError("an episode has taken more steps than its reduction declares")
        if t == 0:
            blocks.copy(first[row, features], sums)
            clear(before)
        k = starts[t, row]
        for start in range(0, features, 64):
            bits = blocks.differences(obs[row], before, start)
            while bits:
                feature = start + blocks.lowest_bit(bits)
                bits &= bits - 1
                changed[k, row] = feature
                change[k, row] = obs[row, feature] - before[feature]
                before[feature] = obs[row, feature]
                blocks.add_scaled(change[k, row], first[row, feature], sums)
                k += 1
        starts[t + 1, row] = k

        logits = outputs[t, row, 0]
        if hidden > 0:
            activations = units[t, row]
            for k in range(hidden):
                activations[k] = tanh(sums[k])
            activations[hidden] = 1
            clear(logits)
            add_product(activations, second[row], logits)
        else:
            blocks.copy(sums, logits)
        allowed = mask[row]
        for k in range(len(allowed)):
            logits[k] = logits[k] if allowed[k] else IMPOSSIBLE
        for k in range(len(allowed), len(logits)):
            logits[k] = IMPOSSIBLE
    for row in range(len(rows)):
        if rows[row]:
            blocks.softmax(outputs[steps[row], row, 0], outputs[steps[row], row, 1])
    for row in range(len(rows)):
        if rows[row]:
            t = steps[row]
            now.actions[row] = blocks.pick(outputs[t, row, 1], uniform(now.streams, row))
            taken[t, row] = now.actions[row]
            steps[row] += 1


@hot_simd_kernel
def _reinforce(
    ended: Array,
    rows: Array,
    advantage: Array,
    entropy: float,
    scratch: tuple[Array, Array],
    tape: _Tape,
    first: Weights,
    second: Weights,
) -> None:
    d_logits, d_sums = scratch
    steps, changed, change, starts, units, outputs, taken = tape
    hidden = units.shape[2] - 1
    for row in range(len(rows)):
        length = steps[row]
        if ended[row]:
            steps[row] = 0
        if not rows[row]:
            continue
        clear(d_sums)
        for t in range(length - 1, -1, -1):
            logits = outputs[t, row, 0]
            probs = outputs[t, row, 1]
            logit_gradient(logits, probs, taken[t, row], advantage[row], entropy, d_logits)
            if hidden > 0:
                activations = units[t, row]
                for k in range(hidden + 1):
                    blocks.add_scaled(activations[k], d_logits, second.gradient[k])
                for k in range(hidden):
                    d_activation = dot(second.values[row, k], d_logits)
                    d_sums[k] += (f32(1) - activations[k] * activations[k]) * d_activation
            else:
                blocks.add_scaled(f32(1), d_logits, d_sums)
            for k in range(starts[t, row], starts[t + 1, row]):
                blocks.add_scaled(change[k, row], d_sums, first.gradient[changed[k, row]])
        blocks.copy(d_sums, first.gradient[-1])
        ascend(row, first)
        if hidden > 0:
            ascend(row, second)
