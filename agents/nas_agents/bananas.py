"""BANANAS (White et al., 2021): Bayesian optimisation with an ensemble of neural predictors.

    next trials = the candidates with the lowest draws from  N(mean, variance)  of the ensemble

Candidates are mutations of the best architectures. The predictors read a cell's path encoding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nas_agents.base import Problem
from nas_agents.gp.candidates import Sampler
from nas_agents.gp.encoding import check_size, ordinal_choices
from nas_agents.neural.ensemble import Ensemble
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import EachRow
from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space

MEMORY = 300  # The predictors are trained on this many results at most: the best.
SLOW_CHILDREN = 20  # The most that a slow space is asked about, for each trial of a batch.


class Bananas(ProposingAgent["Bananas.Settings"]):
    """An ensemble of neural predictors picks among mutations of the best architectures."""

    name = "bananas"
    keeps_arrays = False
    most_at_once = 1

    @dataclass(frozen=True)
    class Settings:
        initial: int = 10  # Uniform samples before the predictors are used.
        batch: int = 10  # Trials for each training of the predictors.
        candidates: int = 100
        parents: int = 10  # The best architectures, which are mutated.
        ensemble: int = 5
        layers: int = 10
        width: int = 20
        epochs: int = 200
        learning_rate: float = 0.01

        def __post_init__(self) -> None:
            for name in ("batch", "parents", "layers", "width", "epochs"):
                checks.integer(name, getattr(self, name), 1, 1000)
            for name in ("initial", "candidates", "ensemble"):
                checks.integer(name, getattr(self, name), 2, 1000)
            checks.positive("learning_rate", self.learning_rate)

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "Bananas.Settings"
    ) -> Proposer:
        return EachRow(problem, [_Search(problem, seed, settings) for seed in seeds])


def encoded(space: Space, choices: Array) -> Array:
    """Return the path encoding, or else one-hot choices, with an ordinal one as a number."""
    if (paths := space.paths(choices)) is not None:
        return paths
    check_size(space)
    canonical = space.canonical(choices)
    positions = np.where(canonical < 0, 0.5, space.positions[space.offsets[:-1] + canonical])
    columns = [
        positions[:, c] if ordinal else canonical[:, [c]] == range(space.sizes[c])
        for c, ordinal in enumerate(ordinal_choices(space))
    ]
    return np.column_stack(columns).astype(np.float32)


class _Search:
    def __init__(self, problem: Problem, seed: int, settings: Bananas.Settings) -> None:
        self._space = problem.space
        self._goal = problem.goal
        self._settings = settings
        self._rng = np.random.default_rng([seed, 6])
        self._draw = Sampler(problem.space, self._rng, settings.candidates)
        self._choices: list[Array] = []
        self._results: list[Array] = []
        self._due: list[Array] = []

    def ask(self) -> Array:
        draw = self._draw
        if draw.is_resting():
            guess: Array = draw.uniform(1)[0]
            return guess
        if not self._due and len(self._results) >= self._settings.initial:
            self._due = self._next_batch()
        if not self._due:
            self._due = list(draw.unseen(draw.uniform(2))[:1])
        if not self._due:
            draw.rest()
            self._due = [draw.uniform(1)[0]]
        draw.exclude(self._space.keys(self._due[0][None]))
        return self._due.pop(0)

    def _next_batch(self) -> list[Array]:
        settings = self._settings
        draw = self._draw
        losses = self._goal.standings(np.array(self._results)).astype(float)
        best = np.argsort(losses, kind="stable")[:MEMORY]
        choices = np.array(self._choices)[best]
        count = 4 * settings.candidates
        if self._space.slow:
            count = min(count, SLOW_CHILDREN * settings.batch)
        children = draw.unseen(draw.changed(choices[: settings.parents], count))
        candidates = children[: settings.candidates]
        if not len(candidates) or not np.isfinite(losses).any():
            return []
        inputs = encoded(self._space, choices)
        sizes = [inputs.shape[1], *[settings.width] * settings.layers]
        ensemble = Ensemble(settings.ensemble, sizes, settings.learning_rate, self._rng)
        ensemble.fit(inputs, _errors(losses[best]), settings.epochs)
        predicted = ensemble.predict(encoded(self._space, candidates))
        draws = self._rng.normal(predicted.mean(0), predicted.std(0, ddof=1))
        return list(candidates[np.argsort(draws, kind="stable")[: settings.batch]])

    def tell(self, choices: Array, result: Array) -> None:
        if (key := self._space.keys(choices[None]).item()) != INVALID:
            self._draw.exclude(np.array([key]))
            self._choices.append(choices.copy())
            self._results.append(result)


def _errors(losses: Array) -> Array:
    """Return the losses as distances from a bound below them: 1 for the best, 2 for the median.

    The paper sets that bound by hand for each benchmark. A failure counts as the worst result.
    """
    finite = losses[np.isfinite(losses)]
    unit = np.median(finite) - finite.min() or np.ptp(finite) or 1
    errors: Array = 1 + (np.minimum(losses, finite.max()) - finite.min()) / unit
    return errors
