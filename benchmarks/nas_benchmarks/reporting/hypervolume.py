"""The volume that a set of points dominates, up to a reference point. Lower values are better."""

import numpy as np
from numpy.typing import ArrayLike

from nas_gym.goals import Floats, uncovered

MOST_EXACT = 5  # With more objectives a volume is estimated, since an exact one can take hours.
_DIRECTIONS = 2**14  # Of an estimate. They are always the same.


def hypervolume(points: ArrayLike, reference: ArrayLike) -> float:
    """Return the volume of those rows. One with NaN, or beyond the reference, adds nothing."""
    rows = np.reshape(points, (-1, np.size(reference)))
    return float(growing(rows, reference, [len(rows)])[0])


def growing(points: ArrayLike, reference: ArrayLike, counts: ArrayLike) -> Floats:
    """Return, for each count, the hypervolume of that many of the first points."""
    import moocore

    rows = np.asarray(points, float)
    corner = np.asarray(reference, float)
    kept = np.flatnonzero((rows < corner).all(1))
    useful = kept[uncovered(rows[kept])]  # Most points change no volume.

    def volume(size: int) -> float:
        if not size:
            return 0.0
        if len(corner) <= MOST_EXACT:
            return float(moocore.hypervolume(rows[useful[:size]], ref=corner))
        return float(moocore.hv_approx(rows[useful[:size]], ref=corner, nsamples=_DIRECTIONS))

    sizes, inverse = np.unique(np.searchsorted(useful, counts), return_inverse=True)
    return np.array(list(map(volume, sizes)))[inverse]
