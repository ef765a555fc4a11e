"""The text task's score, and how far it can be trusted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z = 1.959964  # 95% of a normal distribution lies within so many standard deviations.


def scorable(targets: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The classes that have both outcomes in these rows. Only they have a ROC-AUC."""
    return np.asarray(targets.any(0) & ~targets.all(0))


def _columns(targets: NDArray[np.bool_], scores: NDArray[Any]) -> Iterator[tuple[Any, Any]]:
    return ((targets[:, k], scores[:, k]) for k in np.flatnonzero(scorable(targets)))


def _share_below(others: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """For each value, the share of the others that are lower. Ties count half."""
    others = np.sort(others)
    return (others.searchsorted(values) + others.searchsorted(values, "right")) / 2 / len(others)


def roc_auc(targets: NDArray[np.bool_], scores: NDArray[Any]) -> float:
    """The mean one-against-the-rest ROC-AUC, over the classes that have both outcomes."""
    columns = _columns(targets, scores)
    return float(np.mean([_share_below(s[~truth], s[truth]).mean() for truth, s in columns]))


def accuracy(targets: NDArray[np.bool_], scores: NDArray[Any]) -> float:
    """Of the rows that have a label, the share whose top class is one of their labels."""
    return float(targets[np.arange(len(targets)), scores.argmax(1)][targets.any(1)].mean())


def _influence(targets: NDArray[np.bool_], scores: NDArray[Any]) -> NDArray[Any]:
    """What each row adds to the error of `roc_auc` (DeLong et al., 1988)."""
    total = np.zeros(len(targets))
    for truth, score in _columns(targets, scores):
        for side, sign in ((truth, 1), (~truth, -1)):
            placed = _share_below(score[~side], score[side])
            # With Bessel's correction, which matters for a class of a few rows.
            count = math.sqrt(len(placed) * max(1, len(placed) - 1))
            total[side] += sign * (placed - placed.mean()) / count
    return total / np.count_nonzero(scorable(targets))


def _margin(influence: NDArray[Any], groups: NDArray[Any]) -> float:
    """The rows of a group, which are copies of one text, count as one draw."""
    return _Z * float(np.linalg.norm(np.bincount(groups, influence)))


def interval(
    targets: NDArray[np.bool_], scores: NDArray[Any], groups: NDArray[Any]
) -> tuple[float, float]:
    """A 95% interval of `roc_auc` for other rows like these. It is symmetric in the logit."""
    area, margin = roc_auc(targets, scores), _margin(_influence(targets, scores), groups)
    if area in (0, 1):
        # No spread is seen. But n separate pairs all come out right with chance ROC-AUC ** n.
        sides = ((groups[truth], groups[~truth]) for truth, _ in _columns(targets, scores))
        pairs = np.array([min(len(np.unique(side)) for side in both) for both in sides])
        bound = float(np.mean(0.025 ** (1 / pairs)))
        return (bound, 1.0) if area else (0.0, 1 - bound)
    factor = math.exp(margin / (area * (1 - area)))
    return area / (area + (1 - area) * factor), area / (area + (1 - area) / factor)


def paired_interval(
    targets: NDArray[np.bool_], ours: NDArray[Any], theirs: NDArray[Any], groups: NDArray[Any]
) -> tuple[float, float]:
    """A 95% interval of the first scores' `roc_auc` less the second's, on the same rows."""
    gap = roc_auc(targets, ours) - roc_auc(targets, theirs)
    margin = _margin(_influence(targets, ours) - _influence(targets, theirs), groups)
    return gap - margin, gap + margin
