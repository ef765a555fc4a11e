"""The volume that a set of points dominates, up to a reference point. Lower values are better."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def hypervolume(points: ArrayLike, reference: ArrayLike) -> float:
    """`points` has a row per point. Those with NaN, or beyond the reference, add nothing."""
    rows = np.reshape(points, (-1, np.size(reference)))
    return float(growing(rows, reference, [len(rows)])[0])


def growing(points: ArrayLike, reference: ArrayLike, counts: ArrayLike) -> Floats:
    """For each count, the hypervolume of that many of the first points."""
    depths = np.asarray(reference, float) - np.asarray(points, float)
    kept = np.flatnonzero((depths > 0).all(1))
    # Most points are covered by an earlier one. Dropping them keeps the recursion small.
    useful = []
    while len(kept):
        useful.append(kept[0])
        kept = kept[(depths[kept] > depths[kept[0]]).any(1)]
    sizes, places = np.unique(np.searchsorted(useful, counts), return_inverse=True)
    volumes: Floats = _union(depths[useful], np.arange(len(useful)) < sizes[:, None])[places]
    return volumes


def _union(boxes: Floats, present: NDArray[np.bool_]) -> Floats:
    """For each row of `present`, the volume of those boxes, which share a corner at the origin."""
    order = np.argsort(-boxes[:, 0])
    boxes, present = boxes[order], present[:, order]
    slices = -np.diff(boxes[:, 0], append=0)
    if boxes.shape[1] <= 2:
        sections = np.maximum.accumulate(present * boxes[:, 1:].prod(1), axis=1)
    else:
        sections = np.zeros(present.shape)
        for k in np.flatnonzero(slices):
            sections[:, k] = _union(boxes[: k + 1, 1:], present[:, : k + 1])
    volumes: Floats = sections @ slices
    return volumes
