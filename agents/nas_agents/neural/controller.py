"""The RNN controller (Zoph and Le, 2017): an LSTM that makes one choice per step.

Step c reads an embedding of the value taken at step c - 1, and has a softmax head of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nas_agents.neural.learning import (
    LearningSettings,
    Weights,
    ascend,
    generators,
    searches_that_fit,
)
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
from nas_gym.kernels.simd import (
    f32,
    logit_gradient,
    pick,
    softmax,
)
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


class _Tape(NamedTuple):
    """What each step computed."""

    inputs: Array  # The LSTM's.
    sums: Array  # What it maps them to. On the way back, their slopes.
    gates: Array
    memory: Array  # After each step, and its tanh.
    logits: Array
    probabilities: Array
    live: Array  # 1 for each unit, and 0 for the padding.


class _Slopes(NamedTuple):
    logits: Array
    input: Array
    memory: Array
    nothing: Array  # No choice is drawn again on a pass that learns.


class Controller:
    """Each search has two matrices, and a bias for each value's logit.

    `tokens` has a row per value of each choice: its embedding, then its logit's weights.
    The first step reads the embedding in the last row, which no other step uses.
    `lstm` maps [embedding, previous output, 1] to the input, forget, output and update gates.
    The units are padded to whole blocks, with units whose output is held at 0.
    """

    def __init__(self, space: Space, seeds: Sequence[int], settings: ControllerSettings) -> None:
        hidden, length, values = settings.hidden, len(space.sizes), int(space.offsets[-1])
        units = padded(hidden)
        width = EMBEDDING + units
        embeddings = np.zeros((len(seeds), values, width), f32)  # Zero heads: uniform at first.
        lstm = np.zeros((len(seeds), width + 1, 4, units), f32)
        used = [*range(EMBEDDING + hidden), width]
        for row, rng in enumerate(generators(seeds)):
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
        )
        self._entropy = float(settings.entropy)
        self._choices = np.zeros((len(seeds), length), np.int64)
        self._everything = np.ones((len(seeds), length), np.bool_)
        self._one_each = np.ones(len(seeds), np.int64)
        self._tape = _Tape(
            inputs=aligned(length + 1, width),
            sums=aligned(length, 4 * units),
            gates=aligned(length, 4, units),
            memory=aligned(length + 1, 2, units),
            logits=np.zeros(values, f32),
            probabilities=np.zeros(values, f32),
            live=(np.arange(units) < hidden).astype(f32),
        )
        self._slopes = _Slopes(
            logits=np.zeros(values, f32),
            input=aligned(width),
            memory=aligned(units),
            nothing=np.zeros(length, np.bool_),
        )

    def sample(self, rows: Array) -> Array:
        self.resample(rows, self._choices, self._everything)
        return self._choices

    def resample(self, rows: Array, choices: Array, redraw: Array) -> None:
        """Draw anew the choices flagged in `redraw`, each given all the choices before it."""
        _resample(flags(rows), integers(choices), flags(redraw), self._network, self._tape)

    def reinforce(self, rows: Array, choices: Array, advantage: Array) -> None:
        self.imitate(rows, choices.reshape(len(rows), 1, -1), self._one_each, advantage)

    def imitate(self, rows: Array, examples: Array, counts: Array, weight: Array) -> None:
        """One step up the mean of weight * log-likelihood + entropy bonus, over some examples."""
        given = flags(rows), integers(examples), integers(counts), floats(weight)
        _imitate(*given, self._entropy, self._network, self._tape, self._slopes)


@inlined
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inlined
def _tanh(x: Any) -> Any:
    return 2 / (1 + exp(-2 * x)) - 1


@simd_inner
def _forward(choices: Array, redraw: Array, row: int, network: _Network, tape: _Tape) -> None:
    tokens, lstm = network.tokens.values[row], network.lstm.values[row]
    biases = network.biases.values[row, 0]
    inputs, sums, gates, memory, logits, probabilities, live = tape
    width, units = inputs.shape[1], len(live)
    token = len(tokens) - 1
    for c in range(len(choices)):
        given, summed, output = inputs[c], sums[c], inputs[c + 1]
        store(given, 0, load(tokens[token], 0))
        for block in range(0, 4 * units, WIDE):
            product = load_wide(lstm[width], block)
            for k in range(width if c else EMBEDDING):  # The first step has no previous output.
                product += given[k] * load_wide(lstm[k], block)
            store(summed, block, product)
        for unit in range(0, units, LANES):
            enter = _sigmoid(load(summed, unit))
            keep = _sigmoid(load(summed, units + unit))
            show = _sigmoid(load(summed, 2 * units + unit)) * load(live, unit)
            update = _tanh(load(summed, 3 * units + unit))
            after = keep * load(memory[c], unit) + enter * update
            squashed = _tanh(after)
            for k, gate in enumerate((enter, keep, show, update)):
                store(gates[c, k], unit, gate)
            store(memory[c + 1, 0], unit, after)
            store(memory[c + 1, 1], unit, squashed)
            store(output, EMBEDDING + unit, show * squashed)

        start, end = network.offsets[c], network.offsets[c + 1]
        for value in range(start, end):
            terms = spread(0)
            for block in range(EMBEDDING, width, LANES):
                terms += load(output, block) * load(tokens[value], block)
            logits[value] = total(terms) + biases[value]
        softmax(logits[start:end], probabilities[start:end])
        if redraw[c]:
            choices[c] = pick(probabilities[start:end], uniform(network.streams, row))
        token = start + choices[c]


@simd_inner
def _backward(
    choices: Array,
    weight: float,
    entropy: float,
    row: int,
    network: _Network,
    tape: _Tape,
    slopes: _Slopes,
) -> None:
    """Add to the gradients those of the example that `_forward` has just read."""
    tokens, d_tokens = network.tokens.values[row], network.tokens.gradient
    lstm, d_lstm = network.lstm.values[row], network.lstm.gradient
    inputs, d_sums, gates, memory, logits, probabilities, _ = tape
    d_logits, d_input, d_memory, _ = slopes
    width, units = inputs.shape[1], len(d_memory)
    for unit in range(0, units, LANES):
        store(d_input, EMBEDDING + unit, 0)
        store(d_memory, unit, 0)
    for c in range(len(choices) - 1, -1, -1):
        start, end = network.offsets[c], network.offsets[c + 1]
        d_head = d_logits[start:end]
        logit_gradient(
            logits[start:end], probabilities[start:end], choices[c], weight, entropy, d_head
        )
        if network.ordered[c]:
            share_with_neighbours(d_head)
        for value in range(start, end):
            network.biases.gradient[0, value] += d_logits[value]
        for block in range(EMBEDDING, width, LANES):
            output, d_output = load(inputs[c + 1], block), load(d_input, block)
            for value in range(start, end):
                slope = d_logits[value]
                store(d_tokens[value], block, load(d_tokens[value], block) + slope * output)
                d_output += slope * load(tokens[value], block)
            store(d_input, block, d_output)

        d_summed = d_sums[c]
        for unit in range(0, units, LANES):
            enter, keep = load(gates[c, 0], unit), load(gates[c, 1], unit)
            show, update = load(gates[c, 2], unit), load(gates[c, 3], unit)
            squashed, d_output = load(memory[c + 1, 1], unit), load(d_input, EMBEDDING + unit)
            d_after = load(d_memory, unit) + d_output * show * (1 - squashed * squashed)
            store(d_memory, unit, d_after * keep)
            d_gates = (
                d_after * update * enter * (1 - enter),
                d_after * load(memory[c], unit) * keep * (1 - keep),
                d_output * squashed * show * (1 - show),
                d_after * enter * (1 - update * update),
            )
            for k, d_gate in enumerate(d_gates):
                store(d_summed, k * units + unit, d_gate)
        for block in range(0, 4 * units, WIDE):
            d_bias = load_wide(d_lstm[width], block) + load_wide(d_summed, block)
            store(d_lstm[width], block, d_bias)
        for k in range(width if c else EMBEDDING):
            terms = spread_wide(0)
            for block in range(0, 4 * units, WIDE):
                terms += load_wide(lstm[k], block) * load_wide(d_summed, block)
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
        steps = choices.shape[1] if rows[row] else 0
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
    network: _Network,
    tape: _Tape,
    slopes: _Slopes,
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            count = counts[row]
            for example in range(count):
                choices = examples[row, example]
                _forward(choices, slopes.nothing, row, network, tape)
                _backward(choices, weight[row] / count, entropy / count, row, network, tape, slopes)
            for layer in (network.tokens, network.biases, network.lstm):
                ascend(row, layer)
