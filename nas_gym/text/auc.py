"""The text task's score, and how far it can be trusted."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks

_Z = 1.959964  # 95% of a normal distribution lies within so many standard deviations.
_ENOUGH = 10  # Texts on one side of a class, for DeLong's variance alone.


def scorable(targets: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the classes that have both outcomes in these rows. Only they have a ROC-AUC."""
    return np.asarray(targets.any(0) & ~targets.all(0))


def _columns(targets: NDArray[np.bool_], scores: Array) -> Iterator[tuple[Array, Array]]:
    return ((targets[:, k], scores[:, k]) for k in np.flatnonzero(scorable(targets)))


def _share_below(others: Array, values: Array) -> Array:
    """For each value, the share of the others that are lower. Ties count half."""
    return mid_ranks(values, others) / len(others)


def roc_auc(targets: NDArray[np.bool_], scores: Array) -> float:
    """Return the mean one-against-the-rest ROC-AUC, over the classes that have both outcomes."""
    columns = _columns(targets, scores)
    return float(np.mean([_share_below(s[~truth], s[truth]).mean() for truth, s in columns]))


def accuracy(targets: NDArray[np.bool_], scores: Array) -> float:
    """Of the rows that have a label, the share whose top class is one of their labels."""
    return float(targets[np.arange(len(targets)), scores.argmax(1)][targets.any(1)].mean())


def _influence(targets: NDArray[np.bool_], scores: Array) -> Array:
    """Return what each row adds to the error of `roc_auc` (DeLong et al., 1988)."""
    total = np.zeros(len(targets))
    for truth, score in _columns(targets, scores):
        for side, sign in ((truth, 1), (~truth, -1)):
            placed = _share_below(score[~side], score[side])
            # With Bessel's correction, which matters for a class of a few rows.
            count = math.sqrt(len(placed) * max(1, len(placed) - 1))
            total[side] += sign * (placed - placed.mean()) / count
    return total / np.count_nonzero(scorable(targets))


def _unseen_variance(targets: NDArray[np.bool_], scores: Array, groups: Array) -> float:
    """A few texts show too little of their spread, and one shows none.

    So such a side of a class counts one more, with the largest variance that its ROC-AUC allows.
    """
    total = 0.0
    for truth, score in _columns(targets, scores):
        area = _share_below(score[~truth], score[truth]).mean()
        for side in (truth, ~truth):
            if (count := len(np.unique(groups[side]))) < _ENOUGH:
                total += area * (1 - area) / count**2
    return total / int(np.count_nonzero(scorable(targets))) ** 2


def _margin(influence: Array, groups: Array, unseen: float) -> float:
    """The rows of a group, which are copies of one text, count as one draw."""
    return _Z * math.sqrt(np.square(np.bincount(groups, influence)).sum() + unseen)


def interval(targets: NDArray[np.bool_], scores: Array, groups: Array) -> tuple[float, float]:
    """A 95% interval of `roc_auc` for other rows like these. It is symmetric in the logit."""
    area = roc_auc(targets, scores)
    if area in (0, 1):
        # No spread is seen. But n separate pairs all come out right with chance ROC-AUC ** n.
        sides = ((groups[truth], groups[~truth]) for truth, _ in _columns(targets, scores))
        pairs = np.array([min(len(np.unique(side)) for side in both) for both in sides])
        bound = float(np.mean(0.025 ** (1 / pairs)))
        return (bound, 1.0) if area else (0.0, 1 - bound)
    margin = _margin(_influence(targets, scores), groups, _unseen_variance(targets, scores, groups))
    factor = math.exp(min(margin / (area * (1 - area)), 100))  # More could overflow.
    return area / (area + (1 - area) * factor), area / (area + (1 - area) / factor)


def paired_interval(
    targets: NDArray[np.bool_], ours: Array, theirs: Array, groups: Array
) -> tuple[float, float]:
    """Return a 95% interval of the first scores' `roc_auc` less the second's, on the same rows."""
    gap = roc_auc(targets, ours) - roc_auc(targets, theirs)
    unseen = sum(_unseen_variance(targets, scores, groups) for scores in (ours, theirs))
    margin = _margin(_influence(targets, ours) - _influence(targets, theirs), groups, unseen)
    return gap - margin, gap + margin
