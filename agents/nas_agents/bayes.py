"""Bayesian optimisation: a Gaussian process picks among changes to the best architectures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from nas_agents.parts.encoding import Encoding
from nas_agents.parts.gaussian_process import GaussianProcess
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space

MAX_VALUES = 10_000
PARENTS = 10  # The best architectures whose changes are candidates.
RUNNERS_UP = 50  # Candidates that are carried over to the next proposal.
UNIFORM = 0.2  # The share of candidates that are uniform samples.


class Bayes(ProposingAgent):
    """Bayesian optimisation with a Gaussian process, for when evaluations are dear."""

    name = "bayes"

    @dataclass(frozen=True)
    class Settings:
        initial: int = 6  # Uniform samples before the model is used.
        candidates: int = 400  # Scored by the model for each proposal.
        memory: int = 200  # The model sees this many results at most: the best and the latest.
        exploration: float = 2.0  # Multiplies the model's uncertainty.

        def __post_init__(self) -> None:
            checks.integer("initial", self.initial, 2, 100_000)
            checks.integer("candidates", self.candidates, 10, 10_000)
            checks.integer("memory", self.memory, 10, 2000)
            checks.positive("exploration", self.exploration)

    def searches_at_once(self, env: Any) -> int:
        return 8

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        if space.offsets[-1] > MAX_VALUES:
            raise ArgumentError(f"bayes takes at most {MAX_VALUES:,} values over all the choices")
        return _Optimisers(space, seeds, settings)


class _Optimisers(Proposer):
    def __init__(self, space: Space, seeds: Sequence[int], settings: Bayes.Settings) -> None:
        self._each = [_Optimiser(space, seed, settings) for seed in seeds]
        self._choices = np.zeros((len(seeds), len(space.sizes)), np.int64)
        self._threads = ThreadpoolController().select(user_api="blas")

    def ask(self, active: Array) -> Array:
        with self._threads.limit(limits=1):  # Faster at this size, and the same on any machine.
            for row in np.flatnonzero(active):
                self._choices[row] = self._each[row].ask()
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        for row in np.flatnonzero(info["evaluated"] & ~info["cached"]):
            self._each[row].tell(
                info["choices"][row], reward[row] if info["valid"][row] else -math.inf
            )


class _Optimiser:
    def __init__(self, space: Space, seed: int, settings: Bayes.Settings) -> None:
        self._space, self._settings = space, settings
        self._rng = np.random.default_rng([seed, 2])
        self._streams = self._rng.integers(2**64, size=settings.candidates, dtype=np.uint64)
        sample = np.concatenate([self._uniform(settings.candidates) for _ in range(2)])
        self._encode = Encoding(space, sample[space.keys(sample) != INVALID])
        self._model = GaussianProcess(self._encode.widths, self._encode.priors)
        self._seen = {INVALID}
        self._pending: dict[int, Array] = {}  # By key, the features of what is being scored.
        self._choices, self._runners_up = sample[:0], sample[:0]
        self._features, self._rewards = self._encode(sample[:1])[:0], np.zeros(0)
        self._told = self._idle = 0

    def _uniform(self, count: int) -> Array:
        choices = np.zeros((count, len(self._space.sizes)), np.int64)
        self._space.sample(self._streams[:count], np.ones(count, np.bool_), choices)
        return choices

    def _unseen(self, choices: Array) -> Array:
        fresh = {key: row for row, key in enumerate(self._space.keys(choices).tolist())}
        unseen: Array = choices[[row for key, row in fresh.items() if key not in self._seen]]
        return unseen

    def ask(self) -> Array:
        count, self._idle = self._settings.candidates, self._idle - 1
        if self._idle > 0:
            guess: Array = self._uniform(1)[0]
            return guess
        modelled = self._told >= self._settings.initial and len(set(self._rewards)) > 1
        candidates = self._unseen(self._candidates(count) if modelled else self._uniform(8))
        if not len(candidates) and not len(candidates := self._unseen(self._uniform(count))):
            self._idle = 200  # Next to nothing is left, so guess cheaply for a while.
            return self.ask()
        features, order = self._encode(candidates), np.arange(len(candidates))
        if modelled:
            order = np.argsort(-self._promise(features), kind="stable")
            self._runners_up = candidates[order[1:RUNNERS_UP]]
        key = self._space.keys(candidates[order[:1]]).item()
        self._seen.add(key)
        self._pending[key] = features[order[0]]
        best: Array = candidates[order[0]]
        return best

    def tell(self, choices: Array, reward: float) -> None:
        key = self._space.keys(choices[None]).item()
        if key == INVALID:
            return
        self._seen.add(key)
        self._told += 1
        features = self._pending.pop(key) if key in self._pending else self._encode(choices[None])
        self._choices = np.vstack([self._choices, choices])
        self._features = np.vstack([self._features, features])
        self._rewards = np.append(self._rewards, reward)
        if len(self._rewards) > self._settings.memory:  # Forget the oldest of the worse half.
            kept = np.ones(len(self._rewards), np.bool_)
            kept[np.argsort(self._rewards)[: len(kept) // 2].min()] = False
            self._choices, self._features = self._choices[kept], self._features[kept]
            self._rewards = self._rewards[kept]

    def _candidates(self, count: int) -> Array:
        """Uniform samples, last time's runners-up, and changes to those and to the best so far."""
        rng, sizes = self._rng, self._space.sizes
        best = self._choices[np.argsort(-self._rewards, kind="stable")[:PARENTS]]
        parents = np.concatenate([best[:3], best, self._runners_up[:PARENTS]])
        uniform = self._uniform(int(UNIFORM * count))
        children = parents[rng.integers(len(parents), size=count - len(uniform))]
        rows = np.arange(len(children))
        while len(rows):  # A changed child may be changed again: more often if it is long.
            c = rng.integers(len(sizes), size=len(rows))
            turn = 1 + (rng.random(len(rows)) * (sizes[c] - 1)).astype(int)
            children[rows, c] = (children[rows, c] + turn) % sizes[c]
            rows = rows[rng.random(len(rows)) < max(0.4, 1 - 8 / len(sizes))]
        return np.concatenate([uniform, children, self._runners_up])

    def _promise(self, features: Array) -> Array:
        """Expected improvement. What is still being scored is believed to get the model's mean."""
        model, x, y = self._model, self._features, _normal_scores(self._rewards)
        model.condition(x, y)
        if self._pending:
            waiting = np.array(list(self._pending.values())[-self._settings.memory :])
            believed = model.predict(waiting)[0]
            model.improve()
            model.condition(np.vstack([x, waiting]), np.append(y, believed))
        mean, deviation = model.predict(features)
        deviation *= self._settings.exploration
        z = (mean - model.fitted().max()) / deviation
        if not self._pending:
            model.improve()
        density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        gain: Array = deviation * (z * special.ndtr(z) + density)
        return gain


def _normal_scores(rewards: Array) -> Array:
    """Normal quantiles of the ranks, so that neither the scale nor a few disasters matter."""
    ordered = np.sort(rewards)
    ranks = (ordered.searchsorted(rewards) + ordered.searchsorted(rewards, "right")) / 2
    scores: Array = special.ndtri(ranks / len(rewards))
    return scores
