"""The text task's score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def roc_auc(targets: NDArray[np.bool_], scores: NDArray[Any]) -> float:
    """The mean one-against-the-rest ROC-AUC, over the classes that have both outcomes."""
    areas = []
    for truth, score in zip(targets.T, scores.T, strict=True):
        positive, negative = score[truth], np.sort(score[~truth])
        if len(positive) and len(negative):
            below = negative.searchsorted(positive) + negative.searchsorted(positive, "right")
            areas.append(below.mean() / 2 / len(negative))  # Ties count half.
    return float(np.mean(areas))


def accuracy(targets: NDArray[np.bool_], scores: NDArray[Any]) -> float:
    """The share of rows whose top class is one of their labels."""
    return float(targets[np.arange(len(targets)), scores.argmax(1)].mean())
