"""Bandit policies with a softmax per choice: independent logits, or latent linear (B.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nas_agents.neural.learning import LearningSettings, Weights, ascend, generators
from nas_agents.neural.ordered import ordered_choices, share_with_neighbours
from nas_gym.kernels.jit import Array, flags, floats, hot_simd_kernel, integers, simd_kernel
from nas_gym.kernels.simd import (
    add_product,
    add_scaled,
    clear,
    f32,
    logit_gradient,
    pick,
    softmax,
)
from nas_gym.kernels.streams import normal, seed_streams, uniform
from nas_gym.space import Space


class _Last(NamedTuple):
    """Each row's last sample."""

    code: Array
    logits: Array
    probabilities: Array
    current: Array  # Whether they hold for the next sample too.
    choices: Array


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
        rows, width = len(seeds), int(space.offsets[-1])
        values = np.zeros((rows, latent + bias, width))
        # All-zero weights are a saddle point of the latent model.
        values[:, :latent] = [rng.normal(0, 0.01, (latent, width)) for rng in generators(seeds)]
        self.weights = Weights.of(values, settings)
        self.code = np.ones((rows, latent + bias), f32)
        self._latent, self._entropy, self._offsets = latent, float(settings.entropy), space.offsets
        self._ordered = ordered_choices(space, settings.bins)
        self._streams = seed_streams(seeds, "policy")
        self._last = _Last(
            code=self.code,
            logits=np.zeros((rows, width), f32),
            probabilities=np.zeros((rows, width), f32),
            current=np.zeros(rows, np.bool_),
            choices=np.zeros((rows, len(space.sizes)), np.int64),
        )
        self._slope = np.zeros(width, f32)

    def sample(self, rows: Array) -> Array:
        _sample(flags(rows), self._offsets, self._latent, self.weights, self._streams, self._last)
        return self._last.choices

    def go_back_to(self, code: Array) -> None:
        """Make it as if the last sample had been drawn with this code, under today's weights."""
        self.code[:], last = code, self._last
        for row, weights in enumerate(self.weights.values):
            _distribution(
                code[row], weights, self._offsets, last.logits[row], last.probabilities[row]
            )

    def reinforce(self, rows: Array, choices: Array, advantage: Array) -> None:
        """One step on each flagged row's last sample."""
        results = flags(rows), integers(choices), floats(advantage)
        _reinforce(
            *results,
            self._offsets,
            self._ordered,
            self._entropy,
            self._slope,
            self._last,
            self.weights,
        )


@simd_kernel
def _distribution(
    code: Array, weights: Array, offsets: Array, logits: Array, probabilities: Array
) -> None:
    clear(logits)
    add_product(code, weights, logits)
    for c in range(len(offsets) - 1):
        softmax(logits[offsets[c] : offsets[c + 1]], probabilities[offsets[c] : offsets[c + 1]])


@hot_simd_kernel
def _sample(
    rows: Array, offsets: Array, latent: int, layer: Weights, streams: Array, last: _Last
) -> None:
    weights = layer.values
    code, logits, probabilities, current, choices = last
    for row in range(len(rows)):
        if not rows[row]:
            continue
        if not current[row]:
            for k in range(latent):
                code[row, k] = normal(streams, row)
            _distribution(code[row], weights[row], offsets, logits[row], probabilities[row])
        for c in range(len(offsets) - 1):
            start, end = offsets[c], offsets[c + 1]
            choices[row, c] = pick(probabilities[row, start:end], uniform(streams, row))
        current[row] = latent == 0


@hot_simd_kernel
def _reinforce(
    rows: Array,
    choices: Array,
    advantage: Array,
    offsets: Array,
    ordered: Array,
    entropy: float,
    slope: Array,
    last: _Last,
    layer: Weights,
) -> None:
    code, logits, probabilities, current, _ = last
    for row in range(len(rows)):
        if not rows[row]:
            continue
        for c in range(len(offsets) - 1):
            start, end = offsets[c], offsets[c + 1]
            logit_gradient(
                logits[row, start:end],
                probabilities[row, start:end],
                choices[row, c],
                advantage[row],
                entropy,
                slope[start:end],
            )
            if ordered[c]:
                share_with_neighbours(slope[start:end])
        for k in range(code.shape[1]):
            add_scaled(code[row, k], slope, layer.gradient[k])
        ascend(row, layer)
        current[row] = False
