"""Estimates of slow known metrics, so that a search computes them for its best candidates only."""

from typing import NamedTuple

import numpy as np

from nas_agents.gp.candidates import encoding_of
from nas_agents.gp.encoding import Encoding
from nas_agents.gp.gaussian_process import GaussianProcess, Prior
from nas_agents.gp.surrogate import Surrogate, unskewed
from nas_agents.proposing.proposer import one_thread
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.known import Known, shares_among
from nas_gym.known_limits import SlowLimits
from nas_gym.space import INVALID

MEMORY = 128  # Besides the sample, the models are fitted to this many measurements: the latest.
FIRST_STEPS = 20  # Of the models' weights, on the sample.
NOISE = 1e-3  # It is held there. With less, near copies would make the kernel singular.


class Screened(NamedTuple):
    """Both have a row for each architecture."""

    features: Array  # With the shares of the known metrics.
    within: Array  # The chance that it meets their limits.


class Screen:
    """A model of each metric, and one of whether a limit's metric is missing.

    They learn only from `known.sample` and from what this search has measured. So its proposals
    never depend on the answers that other searches have left in memory.
    """

    def __init__(self, known: Known, goal: Goal, encode: Encoding) -> None:
        self._known = known
        self._encode = encode
        self._limits = known.limits_of(goal)
        self._limited = [known.names.index(name) for name in self._limits.names]
        self._models = [_model(encode) for _ in known.names]
        self._lack = _model(encode)
        sample = known.sample[known.space.keys(known.sample) != INVALID]
        self._sampled = len(sample)
        # These have a row for each measurement, the sample's first.
        self._keys = known.space.keys(sample)
        self._features = encode(sample)
        self._metrics = known(sample)
        self._ranked_among = self._metrics
        self._fit(FIRST_STEPS)

    def rank_among(self, choices: Array) -> Array:
        """From now on, take shares of these measured architectures. Return their own shares."""
        self._ranked_among = self._known(choices)
        return shares_among(self._ranked_among, self._ranked_among)

    def measure(self, choices: Array) -> Screened:
        """Compute the metrics of valid architectures. Each chance is then true or false."""
        metrics = self._known(choices)
        features = self._encode(choices)
        keys = self._known.space.keys(choices)
        if (new := ~np.isin(keys, self._keys)).any():
            self._keys = self._with_latest(self._keys, keys[new])
            self._features = self._with_latest(self._features, features[new])
            self._metrics = self._with_latest(self._metrics, metrics[new])
            self._fit()
        within = self._limits.feasible(metrics[:, self._limited])
        return Screened(self._with_shares(features, metrics), within)

    def estimate(self, choices: Array) -> Screened:
        """Return what `measure` is likely to, with no call of a known function."""
        features = self._encode(choices)
        metrics = np.full((len(choices), len(self._models)), np.nan)
        within = np.ones(len(choices))
        for k in self._modelled:
            model = self._models[k]
            mean, deviation = model.process.predict(features)
            metrics[:, k] = model.unwarped(mean)
            for limit in self._limits.limits:
                if limit.metric == self._known.names[k]:
                    below = model.chance_below(limit.bound, mean, deviation)
                    within *= below if limit.side > 0 else 1 - below
        if self._lacks:
            within *= self._lack.chance_below(0.5, *self._lack.process.predict(features))
        return Screened(self._with_shares(features, metrics), within)

    def _with_latest(self, rows: Array, more: Array) -> Array:
        latest = np.concatenate([rows[self._sampled :], more])[-MEMORY:]
        return np.concatenate([rows[: self._sampled], latest])

    def _with_shares(self, features: Array, metrics: Array) -> Array:
        return self._encode.with_shares(features, shares_among(metrics, self._ranked_among))

    def _fit(self, steps: int = 0) -> None:
        present = np.isfinite(self._metrics)
        self._modelled = np.flatnonzero(present.any(0)).tolist()
        for k in self._modelled:
            rows = present[:, k]
            _fit(self._models[k], self._features[rows], self._metrics[rows, k], steps)
        lacking = ~present[:, self._limited].all(1)
        self._lacks = lacking.any()
        if self._lacks:
            _fit(self._lack, self._features, lacking.astype(float), steps)


def screens_of(space: SlowLimits, count: int) -> list[Screen]:
    """Return a screen of the space's limits for each of that many searches."""
    encode = encoding_of(space.base, space.known)
    with one_thread():
        return [Screen(space.known, space.limits, encode) for _ in range(count)]


def _model(encode: Encoding) -> Surrogate:
    prior = Prior(encode.priors, 1.5 * encode.votes**-0.5, NOISE, noise_spread=0.01, matern=True)
    return Surrogate(GaussianProcess(encode.widths, prior), unskewed, steps=1)


def _fit(model: Surrogate, features: Array, values: Array, steps: int) -> None:
    model.fit(features, values, waiting=features[:0])
    for _ in range(steps):
        model.process.improve()
