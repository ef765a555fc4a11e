"""Labelled texts, split into training, validation and test rows."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.arrays import digest
from nas_gym.data.tabular import Table, read_table, warn_of_lookalikes
from nas_gym.errors import DataError

TRAIN, VALIDATION, TEST = range(3)
MIN_ROWS, MAX_ROWS, MAX_CLASSES = 20, 2_000_000, 500
_PARTS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
_PARTS |= dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION)


@dataclass(frozen=True, eq=False)
class Examples:
    texts: list[str]
    classes: list[str]
    targets: NDArray[np.bool_]  # A row per text, and a column per class.
    parts: NDArray[np.int8]  # TRAIN, VALIDATION or TEST.
    checksum: str  # Of the texts and labels, so the same for any format of the file.


def clean(text: str) -> str:
    """The same for every way of saving a text."""
    return " ".join(unicodedata.normalize("NFC", text).encode(errors="replace").decode().split())


def text_cells(table: Table, wanted: str) -> Sequence[str]:
    name = table.name(wanted, "text_column")
    for row, cell in enumerate(table.columns[name]):
        if not isinstance(cell, str):
            raise table.complain(name, row, "is a list, not a text")
    return table.columns[name]


def read_file(
    path: Path,
    text_column: str,
    label_column: str,
    label_separator: str | None,
    split_column: str | None,
    encoding: str,
) -> tuple[list[tuple[str, list[str]]], list[int] | None]:
    """The rows of a user's file, and the part that it puts each in."""
    table = read_table(path, [text_column, label_column], encoding)
    texts, name = text_cells(table, text_column), table.name(label_column, "label_column")
    if table.columns[name] is texts:
        raise DataError(f"text_column and label_column are both {name!r}")
    labels = [
        cell if isinstance(cell, list) else cell.split(label_separator or "\0")
        for cell in table.columns[name]
    ]
    rows = list(zip(texts, labels, strict=True))
    if split_column is None:
        return rows, None
    name = table.name(split_column, "split_column")
    parts = [_PARTS.get(str(cell).strip().lower(), -1) for cell in table.columns[name]]
    if -1 in parts:
        raise table.complain(name, parts.index(-1), "is not train, validation or test")
    return rows, parts


def examples_of(
    source: Path, rows: list[tuple[str, list[str]]], parts: list[int] | None, seed: int
) -> Examples:
    labels = [sorted({clean(label) for label in each} - {""}) for _, each in rows]
    kept = [row for row, each in enumerate(labels) if each]
    if dropped := len(rows) - len(kept):
        print(f"{source}: dropped {dropped:,} of {len(rows):,} rows: no label", file=sys.stderr)
    texts, labels = [clean(rows[row][0]) for row in kept], [labels[row] for row in kept]
    counts = Counter(label for each in labels for label in each)
    if not MIN_ROWS <= len(kept) <= MAX_ROWS:
        amount = "few" if len(kept) < MIN_ROWS else "many"
        raise DataError(
            f"{source} has too {amount} labelled rows, {len(kept):,}: it needs from {MIN_ROWS} "
            f"to {MAX_ROWS:,}"
        )
    if len(counts) == 1:
        raise DataError(f"{source} has a single class, {next(iter(counts))!r}: it needs two")
    if len(counts) > MAX_CLASSES or max(counts.values()) == 1:
        raise DataError(
            f"{source} has {len(counts):,} classes in {len(kept):,} rows; the limit is "
            f"{MAX_CLASSES}, and some must repeat. Is label_column the right one?"
        )
    if not any(texts):
        raise DataError(f"every text in {source} is empty. Is text_column the right one?")

    classes = {label: place for place, label in enumerate(sorted(counts))}
    warn_of_lookalikes(source, classes)
    targets = np.zeros((len(kept), len(classes)), np.bool_)
    for row, each in enumerate(labels):
        for label in each:
            targets[row, classes[label]] = True
    split = _split(targets, None if parts is None else np.array(parts, np.int8)[kept], seed)
    for part, name in enumerate(("training", "validation", "test")):
        inside = targets[split == part]
        if not (inside.any(0) & ~inside.all(0)).any() and (part != TEST or len(inside)):
            raise DataError(
                f"the {len(inside)} {name} rows of {source} hold fewer than two classes, so "
                "ROC-AUC is undefined: it has too few rows of its rarer classes"
            )
    return Examples(texts, list(classes), targets, split, digest(texts, labels))


def _split(targets: NDArray[Any], given: NDArray[Any] | None, seed: int) -> NDArray[np.int8]:
    """80/10/10. A split that is given stays, but lends a tenth of its training rows if it must."""
    if given is not None and (given == VALIDATION).any():
        return given
    parts = np.zeros(len(targets), np.int8) if given is None else given
    free = np.flatnonzero(parts == TRAIN)
    free = free[_stratified_order(targets[free], seed)]
    if given is None:
        train = len(free) * 8 // 10
        parts[free[train:]] = VALIDATION
        parts[free[train + (len(free) - train) // 2 :]] = TEST
    else:
        parts[free[len(free) * 9 // 10 :]] = VALIDATION
    return parts


def _stratified_order(targets: NDArray[Any], seed: int) -> NDArray[np.intp]:
    """A random order in which each class is spread evenly. A row counts for its rarest class."""
    by_rarity = np.argsort(targets.sum(0), kind="stable")
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    group = targets[:, by_rarity].argmax(1)[shuffled]
    position = np.zeros(len(targets))
    for label in np.unique(group):
        members = np.flatnonzero(group == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return shuffled[np.argsort(position, kind="stable")]
