"""Bandit policies with a softmax per choice: independent logits, or latent linear (B.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nas_agents.neural.learning import LearningSettings, Weights, ascend
from nas_agents.neural.ordered import ordered_choices, share_with_neighbours
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel, integers, simd_kernel
from nas_gym.kernels.simd import add_product, add_scaled, clear, f32, logit_gradient, pick, softmax
from nas_gym.kernels.streams import normal, seed_streams, uniform
from nas_gym.space import Space


class _State(NamedTuple):
    offsets: Array
    ordered: Array
    streams: Array
    d_logits: Array
    # These are of each row's last sample.
    code: Array
    logits: Array
    probs: Array
    current: Array  # Whether they hold for the next sample too.


class LogitPolicy:
    """logits = code @ weights. The code is `latent` normal draws, then a constant 1 if `bias`.

    Independent logits are the case of no draws and a bias.
    """

    def __init__(
        self,
        space: Space,
        seeds: Sequence[int],
        settings: LearningSettings,
        latent: int = 0,
        bias: bool = True,
    ) -> None:
        rows = len(seeds)
        width = int(space.offsets[-1])
        values = np.zeros((rows, latent + bias, width))
        for row, seed in enumerate(seeds):  # Zero weights are a saddle point of the latent model.
            values[row, :latent] = np.random.default_rng([seed, 1]).normal(0, 0.01, (latent, width))
        self.weights = Weights.of(values, settings)
        self.code = np.ones((rows, latent + bias), f32)
        self._latent = latent
        self._entropy = float(settings.entropy)
        self._choices = np.zeros((rows, len(space.sizes)), np.int64)
        self._state = _State(
            offsets=space.offsets,
            ordered=ordered_choices(space, settings.bins),
            streams=seed_streams(seeds, "policy"),
            d_logits=np.zeros(width, f32),
            code=self.code,
            logits=np.zeros((rows, width), f32),
            probs=np.zeros((rows, width), f32),
            current=np.zeros(rows, np.bool_),
        )

    def sample(self, rows: Array) -> Array:
        _sample(flags(rows), self._latent, self.weights.values, self._state, self._choices)
        return self._choices

    def go_back_to(self, code: Array) -> None:
        """Make it as if the last sample had been drawn with this code, under today's weights."""
        self.code[:] = code
        state = self._state
        for row, weights in enumerate(self.weights.values):
            _distribution(code[row], weights, state.offsets, state.logits[row], state.probs[row])

    def reinforce(self, rows: Array, choices: Array, advantage: Array) -> None:
        """Take one step on the last sample of each row in the mask."""
        results = flags(rows), integers(choices), floats(advantage)
        _reinforce(*results, self._entropy, self.weights, self._state)


@simd_kernel
def _distribution(code: Array, weights: Array, offsets: Array, logits: Array, probs: Array) -> None:
    clear(logits)
    add_product(code, weights, logits)
    for c in range(len(offsets) - 1):
        softmax(logits[offsets[c] : offsets[c + 1]], probs[offsets[c] : offsets[c + 1]])


@hot_simd_kernel
def _sample(rows: Array, latent: int, weights: Array, state: _State, choices: Array) -> None:
    offsets, _, streams, _, code, logits, probs, current = state
    for row in range(len(rows)):
        if not rows[row]:
            continue
        if not current[row]:
            for k in range(latent):
                code[row, k] = normal(streams, row)
            _distribution(code[row], weights[row], offsets, logits[row], probs[row])
        for c in range(choices.shape[1]):
            choices[row, c] = pick(probs[row, offsets[c] : offsets[c + 1]], uniform(streams, row))
        current[row] = latent == 0


@hot_simd_kernel
def _reinforce(
    rows: Array, choices: Array, advantage: Array, entropy: float, layer: Weights, state: _State
) -> None:
    offsets, ordered, _, d_logits, code, logits, probs, current = state
    for row in range(len(rows)):
        if not rows[row]:
            continue
        for c in range(choices.shape[1]):
            start = offsets[c]
            end = offsets[c + 1]
            d_head = d_logits[start:end]
            head = logits[row, start:end]
            head_probs = probs[row, start:end]
            logit_gradient(head, head_probs, choices[row, c], advantage[row], entropy, d_head)
            if ordered[c]:
                share_with_neighbours(d_head)
        for k in range(code.shape[1]):
            add_scaled(code[row, k], d_logits, layer.gradient[k])
        ascend(row, layer)
        current[row] = False
