"""Learning curves of any lengths, as a result at every level of fidelity."""

import math

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.listed import Runs
from nas_gym.tables.statuses import Ending


def at_every_level(points: Runs, run_of: Array, level_of: Array, endings: Array) -> Runs:
    """Give each run a result at every level: its latest point, or before that its first.

    Args:
        points: Their keys are the numbers of their architectures.
        run_of: The number of each point's run.
        level_of: The index of each point's level.
        endings: How each run ended. Past its last point, only one that finished has a score.
    """
    levels = int(level_of.max()) + 1
    order = np.lexsort((level_of, run_of))
    # Points are numbered in that order, so the latest one has the highest number.
    numbers = np.full((len(endings), levels), -1)
    numbers[run_of[order], level_of[order]] = np.arange(len(order))
    first = np.searchsorted(run_of[order], np.arange(len(endings)))
    sources = order[np.maximum(np.maximum.accumulate(numbers, 1), first[:, None])]
    keys = points.keys[sources] * levels + np.arange(levels)

    # The highest level stands for a full result, which only a finished run has.
    last_known = np.minimum(level_of[sources[:, -1]], levels - 2)
    missing = (np.arange(levels) > last_known[:, None]) & (endings != Ending.FINISHED)[:, None]
    silent = missing & (endings == Ending.STOPPED)[:, None]
    answered = np.bincount(keys[~silent], minlength=int(keys.max()) + 1) > 0
    kept = ~(silent & answered[keys])

    def at_levels(column: Array) -> Array:
        values: Array = np.where(missing, math.nan, column[sources])[kept]
        return values

    test = None if points.test is None else at_levels(points.test)
    metrics = list(map(at_levels, points.metrics))
    return Runs(keys[kept], at_levels(points.score), points.cost[sources][kept], test, metrics)
