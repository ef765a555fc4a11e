"""The split into training, validation and test rows, which keeps the copies of a text together."""

import logging
from collections.abc import Sequence

import numpy as np

from nas_gym.errors import warn
from nas_gym.kernels.jit import Array

_log = logging.getLogger(__name__)
TRAIN, VALIDATION, TEST = range(3)


def copy_groups(texts: Sequence[str]) -> Array:
    """A number for each text, shared by its copies. Letter case is ignored, as by the model."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text.casefold(), len(numbers)) for text in texts])


def split(targets: Array, groups: Array, given: Array | None, seed: int) -> Array:
    """The part of each row, with 80/10/10 of the groups.

    A split that is given stays, but lends a tenth of its training groups if it must.
    """
    if given is not None and (given == VALIDATION).any():
        return given
    parts = np.zeros(len(targets), np.int8) if given is None else given
    free = np.flatnonzero(parts == TRAIN)
    if not len(free):
        return parts
    _, owners, sizes = np.unique(groups[free], return_inverse=True, return_counts=True)
    labels = np.zeros((len(sizes), targets.shape[1]), np.bool_)
    rows, classes = targets[free].nonzero()
    labels[owners[rows], classes] = True
    order = _stratified_order(labels, seed)
    # A text with very many copies, such as the empty one, would swamp the scores: it trains.
    light = sizes <= max(len(free) / 50, 3 * np.median(sizes))
    order = order[np.argsort(light[order], kind="stable")]
    train = len(order) * (8 if given is None else 9) // 10
    if given is None:  # However few the texts, a score needs two, and the test rows another two.
        train = min(train, max(len(order) - 4, len(order) // 3))
    of_group = np.zeros(len(order), np.int8)
    of_group[order[train:]] = VALIDATION
    if given is None:
        of_group[order[train + (len(order) - train) // 2 :]] = TEST
    parts[free] = of_group[owners]
    return parts


def _stratified_order(targets: Array, seed: int) -> Array:
    """A random order in which each class is spread evenly. A row counts for its rarest class."""
    by_rarity = np.argsort(targets.sum(0), kind="stable")
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    stratum = np.where(targets.any(1), targets[:, by_rarity].argmax(1), -1)[shuffled]
    position = np.zeros(len(targets))
    for label in np.unique(stratum):
        members = np.flatnonzero(stratum == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return shuffled[np.argsort(position, kind="stable")]


def tell_of_copies(source: object, groups: Array, targets: Array, parts: Array) -> None:
    """Say how many rows are copies, how many disagree, and whether the split keeps them apart."""
    firsts = np.unique(groups, return_index=True)[1]
    if len(firsts) == len(groups):
        return
    disputed = np.unique(groups[(targets != targets[firsts[groups]]).any(1)])
    earliest = np.full(len(firsts), TEST)
    np.minimum.at(earliest, groups, parts)
    leaked = np.bincount(parts[parts > earliest[groups]], minlength=3)
    _log.warning(
        f"{source}: {len(groups) - len(firsts):,} of {len(groups):,} rows are copies of an earlier "
        f"text; texts whose copies have conflicting labels: {len(disputed):,}."
        + ("" if leaked.any() else " Copies stay together in the split.")
    )
    if leaked.any():
        warn(
            f"the split of {source} leaks, so its scores will be too good: "
            f"{leaked[VALIDATION]:,} validation rows are copies of a training text, and "
            f"{leaked[TEST]:,} test rows of a training or validation text"
        )
