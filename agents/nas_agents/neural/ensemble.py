"""The predictors of `bananas`: small deep networks, each trained on a batch at a time.

A network is one matrix of weights. Each layer has a row for each of its inputs and then a row of
biases, with a column for each of its units. A row of activations has a lane for each example.
"""

from typing import NamedTuple

import numpy as np

from nas_agents.neural.learning import LearningSettings, Weights, ascend
from nas_gym.kernels.jit import Array, floats, hot_simd_kernel, simd_inner
from nas_gym.kernels.lanes import LANES, above, aligned, load, maximum, spread, store, total
from nas_gym.kernels.simd import clear, f32

BATCH = 2 * LANES


class _Pass(NamedTuple):
    """These have a row for each row of the weights, and then one for the output."""

    starts: Array  # Of each layer's rows, and of the output's.
    activations: Array  # Those beside the biases are 1.
    gradients: Array


class Ensemble:
    """Fresh networks, which differ in their first weights and in the order of the examples."""

    def __init__(
        self, count: int, sizes: list[int], learning_rate: float, rng: np.random.Generator
    ) -> None:
        """`sizes` counts the inputs, and then the units of each hidden layer, all as many."""
        self._rng = rng
        starts = np.cumsum([0, *(size + 1 for size in sizes)])
        values = np.zeros((count, starts[-1], sizes[-1]))
        for start, fan_in, fan_out in zip(starts, sizes, [*sizes[1:], 1], strict=False):
            bound = (6 / (fan_in + fan_out)) ** 0.5
            drawn = rng.uniform(-bound, bound, (count, fan_in, fan_out))
            values[:, start : start + fan_in, :fan_out] = drawn
        self.weights = Weights.of(values, LearningSettings(min(learning_rate, 1000)), beta2=0.99)
        self._pass = _Pass(starts, aligned(starts[-1] + 1, BATCH), aligned(starts[-1] + 1, BATCH))
        self._pass.activations[starts[1:] - 1] = 1

    def fit(self, inputs: Array, targets: Array, epochs: int) -> None:
        """The loss is the mean relative error, which weighs the good architectures most."""
        inputs = np.ascontiguousarray(inputs, f32)
        order = np.tile(np.arange(len(targets)), (epochs, 1))
        for member in range(len(self.weights.values)):
            shuffled = self._rng.permuted(order, axis=1)
            _train(member, inputs, floats(targets), shuffled, self.weights, self._pass)

    def predict(self, inputs: Array) -> Array:
        """Return a row of predictions from each network."""
        found = np.zeros((len(self.weights.values), len(inputs)))
        inputs = np.ascontiguousarray(inputs, f32)
        _predict(inputs, np.arange(len(inputs)), self.weights.values, self._pass, found)
        return found


@simd_inner
def _forward(inputs: Array, examples: Array, weights: Array, state: _Pass) -> None:
    starts, activations, _ = state
    for lane in range(len(examples)):
        for i in range(inputs.shape[1]):
            activations[i, lane] = inputs[examples[lane], i]
    for layer in range(len(starts) - 1):
        start = starts[layer]
        end = starts[layer + 1]
        last = layer == len(starts) - 2
        for j in range(1 if last else weights.shape[1]):
            left = right = spread(0)
            for i in range(start, end):
                left += weights[i, j] * load(activations[i], 0)
                right += weights[i, j] * load(activations[i], LANES)
            store(activations[end + j], 0, left if last else maximum(left, 0))
            store(activations[end + j], LANES, right if last else maximum(right, 0))


@simd_inner
def _backward(weights: Array, d_weights: Array, state: _Pass) -> None:
    """Write the gradient of the weights, given that of the output."""
    starts, activations, gradients = state
    for layer in range(len(starts) - 2, -1, -1):
        start = starts[layer]
        end = starts[layer + 1]
        for i in range(start, end):
            left = load(activations[i], 0)
            right = load(activations[i], LANES)
            d_left = d_right = spread(0)
            for j in range(1 if layer == len(starts) - 2 else weights.shape[1]):
                d_next_left = load(gradients[end + j], 0)
                d_next_right = load(gradients[end + j], LANES)
                d_weights[i, j] = total(left * d_next_left + right * d_next_right)
                d_left += weights[i, j] * d_next_left
                d_right += weights[i, j] * d_next_right
            store(gradients[i], 0, d_left * above(left, 0))
            store(gradients[i], LANES, d_right * above(right, 0))


@hot_simd_kernel
def _train(
    member: int, inputs: Array, targets: Array, order: Array, weights: Weights, state: _Pass
) -> None:
    output = state.activations[-1]
    d_output = state.gradients[-1]
    for epoch in range(len(order)):
        for first in range(0, order.shape[1], BATCH):
            examples = order[epoch][first : first + BATCH]
            _forward(inputs, examples, weights.values[member], state)
            clear(d_output)
            for lane in range(len(examples)):
                target = targets[examples[lane]]
                d_output[lane] = (1 if output[lane] < target else -1) / (target * len(examples))
            _backward(weights.values[member], weights.gradient, state)
            ascend(member, weights)


@hot_simd_kernel
def _predict(inputs: Array, order: Array, weights: Array, state: _Pass, out: Array) -> None:
    for member in range(len(weights)):
        for first in range(0, len(order), BATCH):
            examples = order[first : first + BATCH]
            _forward(inputs, examples, weights[member], state)
            for lane in range(len(examples)):
                out[member, examples[lane]] = state.activations[-1, lane]
