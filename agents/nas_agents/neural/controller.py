"""The RNN controller (Zoph and Le, 2017): an LSTM that makes one choice per step.

Step c reads an embedding of the value taken at step c - 1, and has a softmax head of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nas_agents.neural.learning import LearningSettings, Weights, ascend, searches_that_fit
from nas_agents.neural.ordered import ordered_choices, share_with_neighbours
from nas_gym import checks
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel, inlined, integers, simd_inner
from nas_gym.kernels.lanes import (
    LANES,
    WIDE,
    aligned,
    exp,
    load,
    load_wide,
    padded,
    spread,
    spread_wide,
    store,
    total,
)
from nas_gym.kernels.simd import f32, logit_gradient, pick, softmax
from nas_gym.kernels.streams import seed_streams, uniform
from nas_gym.space import Space

EMBEDDING = LANES


@dataclass(frozen=True)
class ControllerSettings(LearningSettings):
    hidden: int = 64  # Units of the LSTM, or of the MLP's hidden layer.

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("hidden", self.hidden, 1, 1024)


def controllers_that_fit(space: Space, hidden: int) -> int:
    tokens = int(space.offsets[-1])
    size = (EMBEDDING + hidden + 1) * (tokens + 4 * hidden)
    return min(8, searches_that_fit(size))  # A step is long: more would only crowd the cache.


class _Network(NamedTuple):
    tokens: Weights
    biases: Weights
    lstm: Weights
    offsets: Array
    ordered: Array
    streams: Array
    unit_mask: Array  # 1 for each unit, and 0 for the padding.


class _Tape(NamedTuple):
    """What each step computed, and room for the gradients on the way back."""

    inputs: Array  # The LSTM's.
    sums: Array  # The gates before their activations. On the way back, their gradients.
    gates: Array
    cells: Array  # The cell state after each step, and its tanh.
    logits: Array
    probs: Array
    d_logits: Array
    d_input: Array
    d_cell: Array


class Controller:
    """Each search has two matrices, and a bias for each value's logit.

    `tokens` has a row per value of each choice: its embedding, then its logit's weights.
    The first step reads the embedding in the last row, which no other step uses.
    `lstm` maps [embedding, previous output, 1] to the input, forget, output and cell gates.
    The units are padded to whole blocks, with units whose output is held at 0.
    """

    def __init__(self, space: Space, seeds: Sequence[int], settings: ControllerSettings) -> None:
        hidden = settings.hidden
        length = len(space.sizes)
        values = int(space.offsets[-1])
        units = padded(hidden)
        width = EMBEDDING + units
        embeddings = np.zeros((len(seeds), values, width), f32)  # Zero heads: uniform at first.
        lstm = np.zeros((len(seeds), width + 1, 4, units), f32)
        used = [*range(EMBEDDING + hidden), width]
        for row, seed in enumerate(seeds):
            rng = np.random.default_rng([seed, 1])
            embeddings[row, :, :EMBEDDING] = rng.normal(size=(values, EMBEDDING))
            drawn = rng.uniform(-1, 1, (len(used), 4, hidden))
            lstm[row][used, :, :hidden] = drawn * len(used) ** -0.5 * 3**0.5
        self.tokens = Weights.of(embeddings, settings)
        self.biases = Weights.of(np.zeros((len(seeds), 1, values)), settings)
        self.lstm = Weights.of(lstm.reshape(len(seeds), width + 1, -1), settings)
        self._network = _Network(
            self.tokens,
            self.biases,
            self.lstm,
            space.offsets,
            ordered_choices(space, settings.bins),
            seed_streams(seeds, "policy"),
            unit_mask=(np.arange(units) < hidden).astype(f32),
        )
        self._entropy = float(settings.entropy)
        self._choices = np.zeros((len(seeds), length), np.int64)
        self._redraw_all = np.ones((len(seeds), length), np.bool_)
        self._redraw_none = np.zeros(length, np.bool_)
        self._one_each = np.ones(len(seeds), np.int64)
        self._tape = _Tape(
            inputs=aligned(length + 1, width),
            sums=aligned(length, 4 * units),
            gates=aligned(length, 4, units),
            cells=aligned(length + 1, 2, units),
            logits=np.zeros(values, f32),
            probs=np.zeros(values, f32),
            d_logits=np.zeros(values, f32),
            d_input=aligned(width),
            d_cell=aligned(units),
        )

    def sample(self, rows: Array) -> Array:
        self.resample(rows, self._choices, self._redraw_all)
        return self._choices

    def resample(self, rows: Array, choices: Array, redraw: Array) -> None:
        """Draw anew the choices in the mask `redraw`, each given all the choices before it."""
        _resample(flags(rows), integers(choices), flags(redraw), self._network, self._tape)

    def reinforce(self, rows: Array, choices: Array, advantage: Array) -> None:
        self.imitate(rows, choices.reshape(len(rows), 1, -1), self._one_each, advantage)

    def imitate(self, rows: Array, examples: Array, counts: Array, weight: Array) -> None:
        """Take one step up the mean of weight * log_prob + entropy bonus, over some examples."""
        given = flags(rows), integers(examples), integers(counts), floats(weight)
        _imitate(*given, self._entropy, self._redraw_none, self._network, self._tape)


@inlined
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inlined
def _tanh(x: Any) -> Any:
    return 2 / (1 + exp(-2 * x)) - 1


@simd_inner
def _forward(choices: Array, redraw: Array, row: int, network: _Network, tape: _Tape) -> None:
    tokens = network.tokens.values[row]
    lstm = network.lstm.values[row]
    inputs, sums, gates, cells, logits, probs, _, _, _ = tape
    width = inputs.shape[1]
    units = gates.shape[2]
    token = len(tokens) - 1
    for c in range(len(choices)):
        store(inputs[c], 0, load(tokens[token], 0))
        for block in range(0, 4 * units, WIDE):
            product = load_wide(lstm[width], block)
            for k in range(width if c else EMBEDDING):  # The first step has no previous output.
                product += inputs[c, k] * load_wide(lstm[k], block)
            store(sums[c], block, product)
        for unit in range(0, units, LANES):
            input_gate = _sigmoid(load(sums[c], unit))
            forget_gate = _sigmoid(load(sums[c], units + unit))
            output_gate = _sigmoid(load(sums[c], 2 * units + unit)) * load(network.unit_mask, unit)
            cell_gate = _tanh(load(sums[c], 3 * units + unit))
            cell = forget_gate * load(cells[c, 0], unit) + input_gate * cell_gate
            tanh_cell = _tanh(cell)
            for k, gate in enumerate((input_gate, forget_gate, output_gate, cell_gate)):
                store(gates[c, k], unit, gate)
            store(cells[c + 1, 0], unit, cell)
            store(cells[c + 1, 1], unit, tanh_cell)
            store(inputs[c + 1], EMBEDDING + unit, output_gate * tanh_cell)

        start = network.offsets[c]
        end = network.offsets[c + 1]
        for value in range(start, end):
            terms = spread(0)
            for block in range(EMBEDDING, width, LANES):
                terms += load(inputs[c + 1], block) * load(tokens[value], block)
            logits[value] = total(terms) + network.biases.values[row, 0, value]
        softmax(logits[start:end], probs[start:end])
        if redraw[c]:
            choices[c] = pick(probs[start:end], uniform(network.streams, row))
        token = start + choices[c]


@simd_inner
def _backward(
    choices: Array, weight: float, entropy: float, row: int, network: _Network, tape: _Tape
) -> None:
    """Add to the gradients those of the example that `_forward` has just read."""
    tokens = network.tokens.values[row]
    lstm = network.lstm.values[row]
    d_tokens = network.tokens.gradient
    d_lstm = network.lstm.gradient
    inputs, d_sums, gates, cells, logits, probs, d_logits, d_input, d_cells = tape
    width = inputs.shape[1]
    units = gates.shape[2]
    for unit in range(0, units, LANES):
        store(d_input, EMBEDDING + unit, 0)
        store(d_cells, unit, 0)
    for c in range(len(choices) - 1, -1, -1):
        start = network.offsets[c]
        end = network.offsets[c + 1]
        d_head = d_logits[start:end]
        logit_gradient(logits[start:end], probs[start:end], choices[c], weight, entropy, d_head)
        if network.ordered[c]:
            share_with_neighbours(d_head)
        for value in range(start, end):
            network.biases.gradient[0, value] += d_logits[value]
        for block in range(EMBEDDING, width, LANES):
            output = load(inputs[c + 1], block)
            d_output = load(d_input, block)
            for value in range(start, end):
                d_logit = d_logits[value]
                store(d_tokens[value], block, load(d_tokens[value], block) + d_logit * output)
                d_output += d_logit * load(tokens[value], block)
            store(d_input, block, d_output)

        for unit in range(0, units, LANES):
            input_gate = load(gates[c, 0], unit)
            forget_gate = load(gates[c, 1], unit)
            output_gate = load(gates[c, 2], unit)
            cell_gate = load(gates[c, 3], unit)
            tanh_cell = load(cells[c + 1, 1], unit)
            d_output = load(d_input, EMBEDDING + unit)
            d_cell = load(d_cells, unit) + d_output * output_gate * (1 - tanh_cell * tanh_cell)
            store(d_cells, unit, d_cell * forget_gate)
            d_gates = (
                d_cell * cell_gate * input_gate * (1 - input_gate),
                d_cell * load(cells[c, 0], unit) * forget_gate * (1 - forget_gate),
                d_output * tanh_cell * output_gate * (1 - output_gate),
                d_cell * input_gate * (1 - cell_gate * cell_gate),
            )
            for k, d_gate in enumerate(d_gates):
                store(d_sums[c], k * units + unit, d_gate)
        for block in range(0, 4 * units, WIDE):
            d_bias = load_wide(d_lstm[width], block) + load_wide(d_sums[c], block)
            store(d_lstm[width], block, d_bias)
        for k in range(width if c else EMBEDDING):
            terms = spread_wide(0)
            for block in range(0, 4 * units, WIDE):
                terms += load_wide(lstm[k], block) * load_wide(d_sums[c], block)
            d_input[k] = total(terms)
        d_token = d_tokens[network.offsets[c - 1] + choices[c - 1] if c else -1]
        store(d_token, 0, load(d_token, 0) + load(d_input, 0))

    for block in range(0, 4 * units, WIDE):
        for k in range(width):
            product = load_wide(d_lstm[k], block)
            for c in range(len(choices)):
                product += inputs[c, k] * load_wide(d_sums[c], block)
            store(d_lstm[k], block, product)


@hot_simd_kernel
def _resample(rows: Array, choices: Array, redraw: Array, network: _Network, tape: _Tape) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        steps = choices.shape[1]
        while steps and not redraw[row, steps - 1]:  # Nothing needs the steps after the last draw.
            steps -= 1
        _forward(choices[row][:steps], redraw[row], row, network, tape)


@hot_simd_kernel
def _imitate(
    rows: Array,
    examples: Array,
    counts: Array,
    weight: Array,
    entropy: float,
    redraw_none: Array,
    network: _Network,
    tape: _Tape,
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            count = counts[row]
            for example in range(count):
                choices = examples[row, example]
                _forward(choices, redraw_none, row, network, tape)
                _backward(choices, weight[row] / count, entropy / count, row, network, tape)
            for layer in (network.tokens, network.biases, network.lstm):
                ascend(row, layer)
