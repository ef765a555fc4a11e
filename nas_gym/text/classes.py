"""Which labels are one class, and which may not be classes at all."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from nas_gym.errors import DataError
from nas_gym.text.labels import NUMBER, Labels, fractions

_log = logging.getLogger(__name__)
_JOINERS = "|;\n\t#,+/&:~^ "
_NEVER_IN_NAMES = "|;"
_SELDOM_IN_NAMES = "\n\t#,"


def _folded(label: str) -> str:
    """Return what the spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    visible = "".join(each for each in plain if unicodedata.category(each) != "Cf")
    name = " ".join(visible.split()).rstrip(".").replace("\N{MINUS SIGN}", "-")
    if NUMBER.fullmatch(name):
        return re.sub(r"^\+|^-(?=0(\.0+)?$)|\.0+$", "", name)
    return name or label


def with_one_spelling(source: object, labels: Labels) -> Labels:
    """Return the labels with Spam, spam and "spam." all spelt in the commonest of those ways."""
    if labels.classes:
        return labels
    counts = Counter(label for row in labels.rows for label in row or ())
    commonest: dict[str, str] = {}
    spelling = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label), label.swapcase())):
        spelling[label] = commonest.setdefault(_folded(label), label)
    if changed := [label for label, usual in spelling.items() if label != usual]:
        some = ", ".join(f"{label!r} as {spelling[label]!r}" for label in changed[:5])
        _log.warning(f"{source}: labels are read in their commonest spelling: {some}")
    return Labels([row and [spelling[label] for label in row] for row in labels.rows])


def refuse_doubtful(source: object, labels: Labels, separator: str | None) -> None:
    """Refuse labels that look like scores, or like several labels in one."""
    if labels.classes:
        return
    names = sorted({label for row in labels.rows for label in row or ()})
    are_lists = separator is None and any(len(row or ()) > 1 for row in labels.rows)
    doubts = [_like_scores(names), "" if are_lists else _like_joined(names)]
    if any(doubts):
        raise DataError(
            f"in {source}, {'. Or else '.join(filter(None, doubts))}.\n"
            "If each label is a class as it stands, set labels_are_classes=True"
        )


def _like_scores(names: Collection[str]) -> str:
    """Scores may come with a few words, such as NA."""
    numbers = [name for name in (each.rstrip(" %") for each in names) if NUMBER.fullmatch(name)]
    if 2 * len(numbers) <= len(names) or not fractions(numbers):
        return ""
    return (
        f"labels such as {fractions(numbers)[0]} look like scores, not classes. There is no "
        "regression: put scores into bins first"
    )


def _like_joined(names: Collection[str]) -> str:
    """The more often names hold a sign, the more must show that it joins labels here."""
    alone = set(map(_folded, names))
    for joiner in _JOINERS:
        pieces = {
            name: [_folded(piece) for piece in name.split(joiner) if piece.strip()]
            for name in names
        }
        seen = Counter(piece for own in pieces.values() for piece in set(own))
        for name, own in pieces.items():
            if len(own) < 2:
                continue
            if joiner in _NEVER_IN_NAMES:
                is_joined = True
            elif joiner in _SELDOM_IN_NAMES:
                is_joined = not alone.isdisjoint(own) or all(seen[piece] > 1 for piece in own)
            else:
                is_joined = alone.issuperset(own)
            if is_joined:
                return (
                    f"{name[:60]!r} looks like labels joined by {joiner!r}. If a row can have "
                    f"several, set label_separator={joiner!r}"
                )
    return ""
