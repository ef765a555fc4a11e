"""Labelled texts, split into training, validation and test rows."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.arrays import digest
from nas_gym.data.columns import Table
from nas_gym.errors import DataError
from nas_gym.text import splitting
from nas_gym.text.auc import scorable
from nas_gym.text.labels import Labels
from nas_gym.text.splitting import TEST, VALIDATION

_log = logging.getLogger(__name__)
MIN_ROWS = 20
MAX_ROWS = 2_000_000
MAX_CLASSES = 500


@dataclass(frozen=True, eq=False)
class Examples:
    texts: list[str]
    classes: list[str]
    targets: NDArray[np.bool_]  # A row per text, and a column per class.
    parts: NDArray[np.int8]  # TRAIN, VALIDATION or TEST.
    checksum: str  # Of the texts and labels, so the same for any format of the file.
    groups: NDArray[np.int64]  # Equal for the copies of a text.

    @property
    def multi_label(self) -> bool:
        """Whether any row has several classes, or none."""
        return bool((self.targets.sum(1) != 1).any())

    def summary(self) -> str:
        """Return the rows, classes and split, and the classes that a score must leave out."""
        counts = self.targets.sum(0)
        sizes = np.bincount(self.parts, minlength=3)
        commonest = [
            f"{self.classes[k]!r} {counts[k]:,}" for k in np.argsort(-counts, kind="stable")
        ]
        lines = [
            f"{len(self.texts):,} rows and {len(counts)} classes, "
            f"{'any number' if self.multi_label else 'one'} per row: {_some(commonest)}",
            "Split: {:,} training, {:,} validation and {:,} test rows".format(*sizes),
        ]
        for part, name in ((VALIDATION, "validation"), (TEST, "test")):
            left_out = np.flatnonzero(~scorable(self.targets[self.parts == part]))
            if sizes[part] and len(left_out):
                rare = _some([repr(self.classes[k]) for k in left_out])
                lines.append(f"Too rare to score in the {name} rows: {rare}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Examples: {len(self.texts):,} texts, {len(self.classes)} classes>"


def _some(items: list[str]) -> str:
    return ", ".join(items[:10]) + (f" and {len(items) - 10} more" if len(items) > 10 else "")


def clean(text: str) -> str:
    """The same for every way of saving a text."""
    return " ".join(unicodedata.normalize("NFC", text).encode(errors="replace").decode().split())


def text_cells(table: Table, wanted: str) -> Sequence[str]:
    name = table.name(wanted, "text_column")
    for row, cell in enumerate(table.columns[name]):
        if not isinstance(cell, str):
            raise table.complain(name, row, "is a list, not a text")
    return table.columns[name]


def examples_of(
    source: Path,
    texts: Sequence[str],
    found: Labels,
    parts: list[int] | None,
    seed: int,
    group_copies: bool = True,
    as_format_3: bool = False,
) -> Examples:
    """With `as_format_3`, only equal texts are copies, and a split that is given may part them."""
    labels = [sorted({clean(label) for label in each or ()} - {""}) for each in found.rows]
    kept = [k for k, each in enumerate(found.rows) if labels[k] or (found.classes and each == [])]
    if dropped := len(texts) - len(kept):
        _log.warning(f"{source}: dropped {dropped:,} of {len(texts):,} rows: no label")
    texts = [clean(texts[row]) for row in kept]
    labels = [labels[row] for row in kept]
    counts = Counter(label for each in labels for label in each)
    names = list(map(clean, found.classes)) if found.classes else sorted(counts)
    _check_counts(source, len(kept), names, counts)
    if not any(texts):
        raise DataError(f"every text in {source} is empty. Is text_column the right one?")

    classes = {label: index for index, label in enumerate(names)}
    targets = np.zeros((len(kept), len(classes)), np.bool_)
    for row, each in enumerate(labels):
        for label in each:
            targets[row, classes[label]] = True
    groups = splitting.exact_groups(texts) if as_format_3 else splitting.copy_groups(texts)
    given = None if parts is None else np.array(parts, np.int8)[kept]
    divided = splitting.split(
        targets, groups if group_copies else np.arange(len(kept)), given, seed
    )
    splitting.tell_of_copies(source, groups, targets)
    splitting.check_leaks(source, texts, groups, divided, allowed=as_format_3 or not group_copies)
    for part, name in enumerate(("training", "validation", "test")):
        inside = targets[divided == part]
        if not scorable(inside).any() and (part != TEST or len(inside)):
            message = (
                f"the {len(inside)} {name} rows of {source} hold fewer than two classes, so "
                "ROC-AUC is undefined: it has too few different texts of its rarer classes"
            )
            if group_copies and 2 * groups.max() < len(groups):
                message += (
                    "\nTexts that differ only in digits and punctuation are copies. To split "
                    "them apart, which inflates scores, set group_copies=False"
                )
            raise DataError(message)
    return Examples(texts, names, targets, divided, digest(texts, labels), groups)


def _check_counts(source: Path, rows: int, classes: list[str], counts: Counter[str]) -> None:
    if not MIN_ROWS <= rows <= MAX_ROWS:
        raise DataError(
            f"{source} has too {'few' if rows < MIN_ROWS else 'many'} labelled rows, {rows:,}: it "
            f"needs from {MIN_ROWS} to {MAX_ROWS:,}"
        )
    if len(classes) == 1:
        raise DataError(f"{source} has a single class, {classes[0]!r}: it needs two")
    if len(classes) > MAX_CLASSES or max(counts.values(), default=0) <= 1:
        raise DataError(
            f"{source} has {len(classes):,} classes in {rows:,} rows; the limit is {MAX_CLASSES}, "
            "and some must repeat. Is label_column the right one?"
        )
