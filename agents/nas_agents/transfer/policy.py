"""The policy of `learned`: a weighted sum of features scores each candidate, and the best is tried.

The weights change with the number of trials made: there is a row of them for each of `STAGES`, and
a straight line in the logarithm of the trial's number joins the rows.
"""

import numpy as np

from nas_agents.transfer.prior import QUANTILE, REGRET, Posterior
from nas_gym.kernels.jit import Array

STAGES = (2, 10, 50)
# Each feature is divided by its largest value among the candidates that are left.
FEATURES = (
    "improvement",  # Expected, on the regret scale.
    "rank improvement",  # Expected, on the quantile scale.
    "gain",  # What the candidate would have added to these trials on the past data sets.
    "gain on the like",  # The same, on those past data sets that the results resemble.
    "uncertainty",
    "mean",  # Predicted, on the quantile scale.
    "past mean",
    "surprise",  # How far the results have raised the mean above the past mean.
)
# Where training starts.
UNTRAINED = np.array(
    [
        [1.0, 0.3, 1.0, 0.7, 0.3, 0, 0, 0],
        [1.0, 0.3, 0.6, 0.5, 0.2, 0, 0, 0],
        [1.0, 0.5, 0.1, 0.1, 0.0, 0, 0, 0],
    ]
)


def features(posterior: Posterior, results: Array) -> Array:
    """Return [search, feature, candidate], none below 0."""
    forecast = posterior.forecast(results)
    past = posterior.candidates.past[REGRET]
    tried = posterior.past[REGRET, :, :, : posterior.trials]
    reached = np.maximum(tried.max(2, initial=-np.inf), past.min(1))
    gains = past - reached[..., None]
    np.maximum(gains, 0, out=gains)
    shares = np.stack([np.full_like(forecast.likeness, 1 / len(past)), forecast.likeness], 1)

    found = np.empty((len(results), len(FEATURES), past.shape[1]), np.float32)
    found[:, 0] = forecast.improvement[REGRET]
    found[:, 1] = forecast.improvement[QUANTILE]
    found[:, 2:4] = shares @ gains
    found[:, 4] = forecast.deviation[REGRET]
    found[:, 5] = np.exp(forecast.mean[QUANTILE])
    found[:, 6] = np.exp(posterior.candidates.mean[QUANTILE])
    found[:, 7] = found[:, 5] / found[:, 6]
    return found


def choose(weights: Array, posterior: Posterior, results: Array, mask: Array) -> Array:
    """Pick for each search, by its `weights[search, stage, feature]`, a candidate in its mask."""
    found = features(posterior, results)
    found *= mask[:, None]
    trial = np.log(posterior.trials + 1)
    blend = np.array([np.interp(trial, np.log(STAGES), row) for row in np.eye(len(STAGES))])
    scaled = (blend @ weights / (found.max(2) + 1e-20)).astype(np.float32)
    picks: Array = np.where(mask, (scaled[:, None] @ found)[:, 0], -np.inf).argmax(1)
    return picks
