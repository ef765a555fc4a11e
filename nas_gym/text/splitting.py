"""The split into training, validation and test rows, which keeps the copies of a text together."""

import logging
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from nas_gym.errors import DataError, warn
from nas_gym.kernels.jit import Array

_log = logging.getLogger(__name__)
TRAIN, VALIDATION, TEST = range(3)
_LETTERS = ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc")  # Unicode's categories.


class _Letters(dict[int, int | None]):
    """A table for `str.translate` that keeps letters and their marks, such as Hindi's vowels."""

    def __missing__(self, code: int) -> int | None:
        character = chr(code)
        is_letter = unicodedata.category(character) in _LETTERS
        is_emoji_style = "VARIATION SELECTOR" in unicodedata.name(character, "")
        self[code] = code if is_letter and not is_emoji_style else None
        return self[code]


def exact_groups(texts: Iterable[str]) -> Array:
    """Return a number for each text, shared by those that differ only in letter case."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text.casefold(), len(numbers)) for text in texts])


def copy_groups(texts: Sequence[str]) -> Array:
    """Return a number for each text, shared by its copies: the texts with the same letters.

    Where letters tell nothing, because a text has none or all texts have the same, the digits are
    the content. Then they count, and so does the punctuation.
    """
    table = _Letters()
    letters = [unicodedata.normalize("NFKC", text.translate(table)).casefold() for text in texts]
    if len(set(letters) - {""}) < 2:
        return exact_groups(texts)
    return exact_groups(own or text for own, text in zip(letters, texts, strict=True))


def split(targets: Array, groups: Array, given: Array | None, seed: int) -> Array:
    """Return the part of each row, with 80/10/10 of the groups.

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


def tell_of_copies(source: object, groups: Array, targets: Array) -> None:
    """Say how many rows are copies, and how many texts have copies that disagree."""
    firsts = np.unique(groups, return_index=True)[1]
    if len(firsts) == len(groups):
        return
    disputed = np.unique(groups[(targets != targets[firsts[groups]]).any(1)])
    _log.warning(
        f"{source}: {len(groups) - len(firsts):,} of {len(groups):,} rows are copies of an earlier "
        f"text; texts whose copies have conflicting labels: {len(disputed):,}."
    )


def check_leaks(
    source: object, texts: Sequence[str], groups: Array, parts: Array, allowed: bool
) -> None:
    """Refuse a split that parts the copies of a text, or if that is `allowed`, count them."""
    earliest = np.full(groups.max() + 1, TEST)
    np.minimum.at(earliest, groups, parts)
    # An empty text gives a model nothing to remember.
    leaked = [row for row in np.flatnonzero(parts > earliest[groups]).tolist() if texts[row]]
    if not leaked:
        return
    counts = np.bincount(parts[leaked], minlength=3)
    facts = (
        f"the split of {source} leaks: {counts[VALIDATION]:,} validation rows are copies of a "
        f"training text, and {counts[TEST]:,} test rows of a training or validation text, such as "
        f"{reprlib.repr(texts[leaked[0]])}"
    )
    if not allowed:
        raise DataError(
            f"{facts}. Digits and punctuation do not tell texts apart.\nLeave out split_column, "
            "or to keep this split and its inflated scores, set group_copies=False"
        )
    warn(f"{facts}. Its scores will be too good")
