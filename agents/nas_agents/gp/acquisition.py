"""How promising candidates are: the expected gain, times the chance of meeting the limits."""

from dataclasses import replace
from functools import partial

import numpy as np

from nas_agents.gp.encoding import Encoding
from nas_agents.gp.gaussian_process import GaussianProcess, Prior
from nas_agents.gp.improvement import NonDominatedRegion, expected_improvement
from nas_agents.gp.surrogate import Surrogate, half_ranked, normal_scores, unskewed
from nas_gym.goals import Goal, non_dominated
from nas_gym.kernels.jit import Array


def _surrogate(encoding: Encoding, of_score: bool, for_front: bool) -> Surrogate:
    """Scores over lists are noisy. Metrics hardly are, and along ordinal choices a score has
    narrow ridges, on which a few choices matter far more than the others."""
    weights = encoding.priors
    spreads = encoding.votes**-0.5
    if encoding.ordinals:
        prior = Prior(5 * weights, 1.4 * spreads, noise=0.01, noise_spread=1.5, matern=True)
    elif of_score:
        prior = Prior(weights, 0.6 * spreads)
    else:
        prior = Prior(weights, 1.2 * spreads, noise=0.01, noise_spread=1.5)
    warp = half_ranked if encoding.ordinals or for_front else normal_scores
    process = GaussianProcess(encoding.widths, prior)
    return Surrogate(process, warp if of_score else unskewed, steps=3 if encoding.ordinals else 1)


class Acquisition:
    """A surrogate for each of the goal's losses, and one for whether a result lacks a metric."""

    def __init__(self, encoding: Encoding, goal: Goal, exploration: float) -> None:
        self._exploration = exploration
        # A limit on a known metric needs no model, since every candidate meets it.
        bought = tuple(each for each in goal.limits if each.metric not in encoding.known_names)
        self._columns = [
            k
            for k, name in enumerate(goal.columns)
            if k < len(goal.sought) or name not in encoding.known_names
        ]
        self._goal = goal = replace(goal, limits=bought)
        self._bounds = list(goal.bounds)
        self._scored = np.array(goal.columns) == "score"
        self._models = [_surrogate(encoding, each, bool(goal.objectives)) for each in self._scored]
        self._lack = _surrogate(encoding, of_score=False, for_front=False)

    def fit(self, features: Array, results: Array, waiting: Array) -> None:
        """`waiting` has the features of what is still being scored."""
        goal = self._goal
        results = results.take(self._columns, 1)
        known = np.isfinite(results)
        complete = np.count_nonzero(known) == known.size
        self._modelled = complete or known.any(0).all()
        self._lacks = not (complete or known[:, ~self._scored].all())
        if self._lacks:
            lacking = ~known[:, ~self._scored].all(1)
            self._lack.fit(features, lacking.astype(float), waiting)
        if not self._modelled:
            return
        believed = []
        for k, model in enumerate(self._models):
            # A failure is the worst of scores, but says nothing of a metric.
            rows = slice(None) if self._scored[k] else known[:, k]
            believed.append(model.fit(features[rows], results[rows, k], waiting))
        both = np.vstack([results, np.column_stack(believed)]) if len(waiting) else results
        within = goal.excess(both) == 0 if goal else np.isfinite(both[:, 0])
        self._found = np.count_nonzero(within) > 0
        if self._found and not goal.objectives:
            self._best = self._models[0].process.fitted()[within].min()
        elif self._found:
            vectors = both[within, : len(goal.sought)]
            front = vectors[non_dominated(vectors)]
            reference = _reference(front, results[:, : len(goal.sought)])
            self._region = NonDominatedRegion.of(front, reference)

    def __call__(self, features: Array) -> Array:
        value = np.ones(len(features))
        count = len(self._goal.sought)
        if self._lacks:
            value *= self._lack.chance_below(0.5, *self._lack.process.predict(features))
        if not self._modelled:
            return value
        predictions = (model.process.predict(features) for model in self._models)
        beliefs = [(mean, deviation * self._exploration) for mean, deviation in predictions]
        for k, bound in enumerate(self._bounds, count):
            value *= self._models[k].chance_below(bound, *beliefs[k])
        if self._found and count == 1:
            mean, deviation = beliefs[0]
            value *= expected_improvement(self._best - mean, deviation)
        elif self._found:
            reaches = [partial(self._models[k].reach, *beliefs[k]) for k in range(count)]
            value *= self._region.expected_gain(reaches)
        return value


def _reference(front: Array, vectors: Array) -> Array:
    """Return a point just past the worst results, apart from disasters not on the front."""
    seen = [column[np.isfinite(column)] for column in vectors.T]
    best, middle, worst = np.array([(c.min(), np.median(c), c.max()) for c in seen]).T
    worst = np.maximum(np.minimum(worst, middle + 20 * (middle - best)), front.max(0))
    reference: Array = worst + 0.1 * np.where(worst > best, worst - best, 1)
    return reference
