"""Bayesian optimisation when the known metrics are too slow to measure on every candidate."""

import numpy as np

from nas_agents.base import Problem
from nas_agents.gp.candidates import Sampler
from nas_agents.gp.encoding import Encoding
from nas_agents.gp.optimiser import RUNNERS_UP, UNIFORM, Optimiser, OptimiserSettings
from nas_agents.gp.screen import Screen
from nas_agents.proposing.proposer import one_thread
from nas_gym.kernels.jit import Array
from nas_gym.known import Known
from nas_gym.ranks import highest
from nas_gym.space import INVALID, Space

FIRST = 24  # Samples are measured so many at a time, to choose the first trials...
FIRST_ROUNDS = 4  # ...and so many times.
LIKELY = 0.3  # The chance of meeting the limits that is enough for a uniform sample.
AT_ONCE = 3  # Later, candidates are measured so many at a time, once for each of the cautions.
# The powers of the chance of meeting the limits. Doubtful candidates go first, and safe ones last.
CAUTIONS = tuple(np.geomspace(0.25, 8, 12))
ROUNDS = 4  # Of candidates that are all over a limit, before a uniform sample within it is taken.


class ScreeningOptimiser(Optimiser):
    """One search with slow known metrics. Its `problem` lacks them, and their limits.

    Candidates are ranked by estimates of the metrics, and only a shortlist is measured.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        settings: OptimiserSettings,
        encode: Encoding,
        known: Known,
        within: Space,
    ) -> None:
        super().__init__(problem, seed, settings, encode, table=None)
        self._initial = max(2, settings.initial // 2)
        self._within = within
        self._draw_within = Sampler(within, np.random.default_rng([seed, 7]), 1)
        with one_thread():
            self._screen = Screen(known, problem.goal, encode)
            self._favoured = self._highest_measured()

    def _next_trial(self) -> tuple[Array, Array]:
        for _ in range(ROUNDS):
            choices, features = super()._next_trial()
            if len(choices):
                return choices, features
        choices = self._draw.unseen(self._draw_within.uniform(1))
        return choices, self._features_of(choices)

    def _highest_measured(self) -> Array:
        """Return the samples that have the highest known metrics, in a random order."""
        rounds = [self._new_within_limits(FIRST)[0] for _ in range(FIRST_ROUNDS)]
        sample = self._draw.unseen(np.concatenate(rounds))
        if len(sample) < 2:
            return sample
        ranks = self._screen.rank_among(sample).sum(1)
        return sample[highest(ranks, self._settings.initial)]

    def _first_trials(self) -> tuple[Array, Array]:
        favoured = self._draw.unseen(self._favoured)[:1]
        choices, features = (
            self._measured(favoured) if len(favoured) else self._new_within_limits(AT_ONCE)
        )
        return choices[:1], features[:1]

    def _new_within_limits(self, count: int) -> tuple[Array, Array]:
        """Measure that many uniform samples, and return those within the limits."""
        samples = self._draw.unseen(self._draw.uniform(self._settings.candidates))
        return self._measured(self._likely(samples, count))

    def _candidates(self, count: int) -> Array:
        candidates = super()._candidates(count)
        if not self._within.slow:
            return candidates
        # Of the uniform samples that it has, a tight limit would leave next to none.
        samples = self._draw.uniform(self._settings.candidates)
        return np.concatenate(
            [candidates, self._likely(samples, int(UNIFORM * count)), self._favoured]
        )

    def _likely(self, samples: Array, count: int) -> Array:
        """Return the first that may well be within the limits, and then the next likeliest."""
        chances = self._screen.estimate(samples).within
        likely: Array = samples[np.argsort(-np.minimum(chances, LIKELY), kind="stable")[:count]]
        return likely

    def _assessed(self, candidates: Array, caution: float = CAUTIONS[0]) -> tuple[Array, Array]:
        features, chances = self._screen.estimate(candidates)
        return features, self._acquisition(features) * chances**caution

    def _pick(self, candidates: Array, features: Array, order: Array) -> tuple[Array, Array]:
        """Measure a few at a time, until none of the rest promises more than one of those."""
        left = self._draw.unseen(candidates[order])
        choices = left[:0]
        features = features[:0]
        values = np.zeros(0)
        for caution in CAUTIONS:
            if not len(left):
                break
            _, promise = self._assessed(left, caution)
            if promise.max() <= values.max(initial=-1):
                break
            left = left[np.argsort(-promise, kind="stable")]
            more, more_features = self._measured(left[:AT_ONCE])
            left = left[AT_ONCE:]
            if len(more):
                choices = np.concatenate([choices, more])
                features = np.concatenate([features, more_features])
                values = np.append(values, self._acquisition(more_features))
        if not len(choices):
            return choices, features
        best_first = np.argsort(-values, kind="stable")
        self._runners_up = np.concatenate([choices[best_first[1:]], left])[:RUNNERS_UP]
        return choices[best_first[:1]], features[best_first[:1]]

    def _measured(self, candidates: Array) -> tuple[Array, Array]:
        """Return those within the limits, and their features. The rest are never offered again."""
        features, within = self._screen.measure(candidates)
        self._draw.exclude(self._space.keys(candidates[~within]))
        return candidates[within], features[within]

    def _features_of(self, choices: Array) -> Array:
        return self._screen.measure(choices).features

    def tell(self, choices: Array, result: Array) -> None:
        if self._within.keys(choices[None]).item() != INVALID:
            super().tell(choices, result)
