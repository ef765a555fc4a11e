"""Ranks in which ties count half. SciPy has them too, in a module that is slow to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mid_ranks(values: NDArray[Any], among: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Count, for each value, those of `among` that are lower and half of those that are equal.

    By default the values are ranked among themselves, so the ranks start at 0.5.
    """
    ascending = np.sort(values if among is None else among)
    return (ascending.searchsorted(values) + ascending.searchsorted(values, "right")) / 2
