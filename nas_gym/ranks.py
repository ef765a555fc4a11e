"""Ranks of values. SciPy has them too, in a module that is slow to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mid_ranks(values: NDArray[Any], among: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Count, for each value, those of `among` that are lower and half of those that are equal.

    By default the values are ranked among themselves, so the ranks start at 0.5.
    """
    ascending = np.sort(values if among is None else among)
    return (ascending.searchsorted(values) + ascending.searchsorted(values, "right")) / 2


def highest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return the indices of that many highest values, in ascending order. The first wins a tie."""
    return np.sort(np.argsort(-values, kind="stable")[:count])
