"""Several results of one architecture, as one."""

import math
from collections.abc import Sequence
from statistics import mean

from nas_gym.outcome import Outcome

# In the details of a mean over past runs: each of its results. The first has the folder and seed.
PAST_REPEATS = "past_repeats"


def mean_of(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the mean score and metrics, with the whole cost and the last one's notes.

    A metric that any of them lacks is missing. The mean of equal numbers is exactly that number.
    """
    names = dict.fromkeys(name for each in outcomes for name in each.metrics)
    return Outcome(
        score=mean(each.score for each in outcomes),
        cost=sum(each.cost for each in outcomes),
        test=mean(each.test for each in outcomes),
        details=outcomes[-1].details | {"scores": [each.score for each in outcomes]},
        metrics={k: mean(each.metrics.get(k, math.nan) for each in outcomes) for k in names},
    )
