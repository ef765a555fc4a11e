"""The chosen model on the test rows: by class, with intervals, and beside TF-IDF."""

from typing import Any

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.text import auc


def predicted(probabilities: Array, multi_label: bool, at_least_one: bool = True) -> Array:
    """Return a mask of each row's likeliest class, and with several labels any above one half."""
    mask = (probabilities > 0.5) & multi_label
    mask[np.arange(len(mask)), probabilities.argmax(1)] |= at_least_one
    return mask


def assess(
    classes: list[str],
    targets: Array,
    groups: Array,
    probabilities: Array,
    baseline: tuple[float, Array],
    multi_label: bool,
    at_least_one: bool,
) -> dict[str, Any]:
    """Plain JSON values, with None for a ratio of nothing. `baseline` is as `tf_idf` returns it."""

    def of_model(found: Array) -> dict[str, Any]:
        guessed = predicted(found, multi_label, at_least_one)
        hits = (guessed & targets).sum(0)
        return {
            "roc_auc": auc.roc_auc(targets, found),
            "interval": list(auc.interval(targets, found, groups)),
            "accuracy": auc.accuracy(targets, found),
            "precision": _ratios(hits, guessed.sum(0)),
            "recall": _ratios(hits, targets.sum(0)),
            "confusion": _confusion(targets, guessed, multi_label).tolist(),
        }

    ours = of_model(probabilities)
    theirs = of_model(baseline[1])
    del theirs["confusion"]
    return {
        "rows": len(targets),
        "classes": classes,
        "multi_label": multi_label,
        "count": targets.sum(0).tolist(),
        "too_rare": [classes[k] for k in np.flatnonzero(~auc.scorable(targets))],
        **ours,
        "tf_idf": {"validation": baseline[0], **theirs},
        "difference": ours["roc_auc"] - theirs["roc_auc"],
        "difference_interval": list(
            auc.paired_interval(targets, probabilities, baseline[1], groups)
        ),
    }


def _ratios(parts: Array, wholes: Array) -> list[float | None]:
    return [a / b if b else None for a, b in zip(parts.tolist(), wholes.tolist(), strict=True)]


def _confusion(targets: Array, guessed: Array, multi_label: bool) -> Array:
    """Counts by true and predicted class. With several labels, by no and yes for each class."""
    if multi_label:
        counts = [[(a & b).sum(0) for b in (~guessed, guessed)] for a in (~targets, targets)]
        return np.moveaxis(np.array(counts), 2, 0)
    size = targets.shape[1]
    cells = targets.argmax(1) * size + guessed.argmax(1)
    return np.bincount(cells, minlength=size**2).reshape(size, size)
