"""The RNN controller (Zoph and Le, 2017): an LSTM that makes one choice per step.

Step c reads an embedding of the value taken at step c - 1, and has a softmax head of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nas_agents.neural.learning import (
    LearningSettings,
    Weights,
    ascend,
    generators,
    searches_that_fit,
)
from nas_agents.neural.ordered import ordered_choices, share_with_neighbours
from nas_gym._core import checks
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel, integers, simd_inner
from nas_gym.kernels.simd import (
    add_product,
    add_scaled,
    clear,
    copy,
    dot,
    f32,
    logit_gradient,
    pick,
    sigmoid,
    softmax,
    tanh,
)
from nas_gym.kernels.streams import seed_streams, uniform
from nas_gym.space import Space

EMBEDDING = 16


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
    lstm: Weights
    offsets: Array
    ordered: Array
    streams: Array


class _Tape(NamedTuple):
    inputs: Array  # The LSTM's.
    gates: Array  # On the way back, their slopes.
    memory: Array  # After each step, and its tanh.
    outputs: Array  # Logits and probabilities.


class _Slopes(NamedTuple):
    logits: Array
    input: Array
    memory: Array
    column: Array
    nothing: Array  # No choice is drawn again on a pass that learns.


class Controller:
    """Each search has two matrices.

    `tokens` has a row per value of each choice: its embedding, then its logit's weights and bias.
    The first step reads the embedding in the last row, which no other step uses.
    `lstm` maps [embedding, previous output, 1] to the input, forget, output and update gates.
    """

    def __init__(self, space: Space, seeds: Sequence[int], settings: ControllerSettings) -> None:
        hidden, length, values = settings.hidden, len(space.sizes), int(space.offsets[-1])
        width = EMBEDDING + hidden + 1
        tokens = np.zeros((len(seeds), values, width), f32)  # Zero heads: uniform at first.
        lstm = np.zeros((len(seeds), width, 4 * hidden), f32)
        for row, rng in enumerate(generators(seeds)):
            tokens[row, :, :EMBEDDING] = rng.normal(size=(values, EMBEDDING))
            lstm[row] = rng.uniform(-1, 1, lstm.shape[1:]) * width**-0.5 * 3**0.5
        self.tokens, self.lstm = Weights.of(tokens, settings), Weights.of(lstm, settings)
        streams = seed_streams(seeds, "policy")
        self._network = _Network(
            self.tokens, self.lstm, space.offsets, ordered_choices(space, settings.bins), streams
        )
        self._entropy = float(settings.entropy)
        self._choices = np.zeros((len(seeds), length), np.int64)
        self._everything = np.ones((len(seeds), length), np.bool_)
        self._one_each = np.ones(len(seeds), np.int64)
        self._tape = _Tape(
            inputs=np.zeros((length + 1, width), f32),
            gates=np.zeros((length, 4 * hidden), f32),
            memory=np.zeros((length + 1, 2, hidden), f32),
            outputs=np.zeros((2, values), f32),
        )
        self._tape.inputs[:, -1] = 1
        self._slopes = _Slopes(
            logits=np.zeros(values, f32),
            input=np.zeros(width, f32),
            memory=np.zeros(hidden, f32),
            column=np.zeros(length, f32),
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


@simd_inner
def _token_before(c: int, choices: Array, offsets: Array) -> int:
    return offsets[c - 1] + choices[c - 1] if c else offsets[-1] - 1  # type: ignore[no-any-return]


@simd_inner
def _forward(choices: Array, redraw: Array, row: int, network: _Network, tape: _Tape) -> None:
    tokens, lstm = network.tokens.values[row], network.lstm.values[row]
    offsets, streams = network.offsets, network.streams
    inputs, gates, memory, outputs = tape
    hidden = memory.shape[2]
    for c in range(len(choices)):
        copy(tokens[_token_before(c, choices, offsets)], inputs[c, :EMBEDDING])
        gate = gates[c]
        clear(gate)
        add_product(inputs[c], lstm, gate)
        for k in range(3 * hidden):
            gate[k] = sigmoid(gate[k])
        enter, keep = gate[:hidden], gate[hidden : 2 * hidden]
        show, update = gate[2 * hidden : 3 * hidden], gate[3 * hidden :]
        before, after, squashed = memory[c, 0], memory[c + 1, 0], memory[c + 1, 1]
        output = inputs[c + 1, EMBEDDING:]
        for k in range(hidden):
            update[k] = tanh(update[k])
        for k in range(hidden):
            after[k] = keep[k] * before[k] + enter[k] * update[k]
        for k in range(hidden):
            squashed[k] = tanh(after[k])
            output[k] = show[k] * squashed[k]

        start, end = offsets[c], offsets[c + 1]
        for value in range(start, end):
            outputs[0, value] = dot(output, tokens[value, EMBEDDING:])
        softmax(outputs[0, start:end], outputs[1, start:end])
        if redraw[c]:
            choices[c] = pick(outputs[1, start:end], uniform(streams, row))


@hot_simd_kernel
def _resample(rows: Array, choices: Array, redraw: Array, network: _Network, tape: _Tape) -> None:
    for row in range(len(rows)):
        if rows[row]:
            _forward(choices[row], redraw[row], row, network, tape)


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
    tokens, d_tokens = network.tokens.values, network.tokens.gradient
    lstm, d_lstm, offsets = network.lstm.values, network.lstm.gradient, network.offsets
    inputs, gates, memory, outputs = tape
    d_logits, d_input, d_memory, column, nothing = slopes
    hidden, one = len(d_memory), f32(1)
    d_output = d_input[EMBEDDING:]
    for row in range(len(rows)):
        if not rows[row]:
            continue
        for example in range(counts[row]):
            choices = examples[row, example]
            _forward(choices, nothing, row, network, tape)
            clear(d_input)
            clear(d_memory)
            for c in range(len(choices) - 1, -1, -1):
                start, end = offsets[c], offsets[c + 1]
                logit_gradient(
                    outputs[0, start:end],
                    outputs[1, start:end],
                    choices[c],
                    weight[row] / counts[row],
                    entropy / counts[row],
                    d_logits[start:end],
                )
                if network.ordered[c]:
                    share_with_neighbours(d_logits[start:end])
                output = inputs[c + 1, EMBEDDING:]
                for value in range(start, end):
                    add_scaled(d_logits[value], output, d_tokens[value, EMBEDDING:])
                    add_scaled(d_logits[value], tokens[row, value, EMBEDDING:], d_output)

                gate, before, squashed = gates[c], memory[c, 0], memory[c + 1, 1]
                enter, keep = gate[:hidden], gate[hidden : 2 * hidden]
                show, update = gate[2 * hidden : 3 * hidden], gate[3 * hidden :]
                for k in range(hidden):
                    i, f, o, u, s = enter[k], keep[k], show[k], update[k], squashed[k]
                    d_after = d_memory[k] + d_output[k] * o * (one - s * s)
                    enter[k] = d_after * u * i * (one - i)
                    keep[k] = d_after * before[k] * f * (one - f)
                    show[k] = d_output[k] * s * o * (one - o)
                    update[k] = d_after * i * (one - u * u)
                    d_memory[k] = d_after * f
                for k in range(EMBEDDING + hidden):
                    d_input[k] = dot(lstm[row, k], gate)
                add_scaled(one, d_input, d_tokens[_token_before(c, choices, offsets), :EMBEDDING])

            for k in range(len(d_lstm)):
                for c in range(len(column)):
                    column[c] = inputs[c, k]
                add_product(column, gates, d_lstm[k])
        ascend(row, network.tokens)
        ascend(row, network.lstm)
