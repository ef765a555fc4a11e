"""Where a text task's examples come from, and how they are read."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from nas_gym import checks
from nas_gym.data.columns import MAX_BYTES, Column, Table, folded
from nas_gym.data.tabular import existing_file, read_lines, read_table
from nas_gym.errors import ArgumentError, DataError
from nas_gym.text.classes import refuse_doubtful, with_one_spelling
from nas_gym.text.datasets import DATASETS
from nas_gym.text.examples import Examples, examples_of, text_cells
from nas_gym.text.labels import Labels, read_labels
from nas_gym.text.splitting import TEST, TRAIN, VALIDATION

PathName = str | os.PathLike[str]
_log = logging.getLogger(__name__)
_PARTS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
_PARTS |= dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION)
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)")


def load_examples(
    dataset: PathName = "sms_spam",
    data: PathName | None = None,
    *,
    text_column: str = "text",
    label_column: str | Sequence[str] = "label",
    label_separator: str | None = None,
    split_column: str | None = None,
    split_seed: int = 0,
    encoding: str = "utf-8",
    group_copies: bool = True,
    legacy_reading: bool = False,
    labels_are_classes: bool = False,
    _old_format: int = 0,  # That of a resumed run, whose labels and split must stay.
) -> Examples:
    """Return the texts, labels and split that the environment uses under the same arguments.

    Args:
        dataset: The name of a data set, or your file.
        data: For a named set, its archive or a folder of archives, in place of a download.
        text_column: The column of your file that has the texts.
        label_column: The column of labels, or a list with a 0/1 column for each class.
        label_separator: Splits a cell into several labels.
        split_column: A column that puts each row in train, validation or test.
        split_seed: The seed of the 80/10/10 split.
        encoding: That of your file.
        group_copies: Whether the copies of a text stay in one part of the split.
        legacy_reading: Whether labels are taken exactly as they are written.
        labels_are_classes: Whether to accept labels that look like scores, or like joined names.
    """
    checks.integer("split_seed", split_seed, 0, checks.MAX_SEED)
    checks.flag("group_copies", group_copies)
    checks.flag("legacy_reading", legacy_reading)
    checks.flag("labels_are_classes", labels_are_classes)
    checks.text("text_column", text_column)
    if isinstance(label_column, list | tuple) and label_column:
        wanted = [checks.text("label_column", name) for name in label_column]
    else:
        wanted = checks.text("label_column", label_column).split(",")
    for argument, value in ("label_separator", label_separator), ("split_column", split_column):
        if value is not None:
            checks.text(argument, value)
    if isinstance(dataset, str) and dataset in DATASETS:
        if (text_column, label_column, label_separator, split_column) != (
            "text",
            "label",
            None,
            None,
        ):
            raise ArgumentError(
                f"{dataset} has fixed columns: to read your own file, set dataset=FILE"
            )
        return _named(dataset, data, split_seed, group_copies, bool(_old_format))

    if not isinstance(dataset, str | os.PathLike) or not Path(dataset).expanduser().exists():
        raise ArgumentError(
            f"dataset must be a file or one of {', '.join(DATASETS)}; {dataset} is neither"
        )
    path = existing_file("dataset", dataset)
    table_format = 1 if _old_format and legacy_reading else _old_format
    table = _table(path, [text_column, *wanted], encoding, table_format)
    texts = text_cells(table, text_column)
    if folded(text_column) in map(folded, wanted):
        raise DataError(f"text_column and label_column are both {text_column!r}")
    labels = read_labels(table, label_column, label_separator, legacy_reading)
    parts = None if split_column is None else _parts(table, split_column)
    if not (legacy_reading or _old_format):
        labels = with_one_spelling(path, labels)
        if not labels_are_classes:
            refuse_doubtful(path, labels, label_separator)
    return examples_of(path, texts, labels, parts, split_seed, group_copies, bool(_old_format))


def _named(name: str, data: PathName | None, seed: int, group_copies: bool, old: bool) -> Examples:
    named = DATASETS[name]
    path = named.file(data)
    rows = named.rows(path)
    labels = Labels([classes for _, classes in rows])
    examples = examples_of(path, [text for text, _ in rows], labels, None, seed, group_copies, old)
    if examples.targets.shape != named.shape:
        found = "{:,} rows and {} classes".format(*examples.targets.shape)
        published = "{:,} rows and {} classes".format(*named.shape)
        _log.warning(f"{path} has {found}; the paper's {name} has {published}")
    return examples


def _table(path: Path, wanted: list[str], encoding: str, legacy: int) -> Table:
    """Return a table, or fastText's lines as one with the columns text and label."""
    try:
        table = read_table(path, wanted, encoding, legacy)
        table.name(wanted[0], "text_column")
    except DataError as error:
        first = ""
        with suppress(DataError):  # Then it is not text, and the first message stands.
            first = next(filter(str.strip, read_lines(path, encoding, MAX_BYTES)), "")
        if "__label__" not in first:
            raise
        labels = _FASTTEXT.findall(first)
        if not labels or re.search('[,;"]', "".join(labels)):
            advice = "In fastText's format, each __label__NAME is a word of its own, with no commas"
            raise DataError(f"{error}\n{advice}") from None
        numbered = enumerate(read_lines(path, encoding, MAX_BYTES), 1)
        lines = {number: line for number, line in numbered if line.strip()}
        cells: dict[str, Sequence[object]] = {
            "text": [_FASTTEXT.sub("", line) for line in lines.values()],
            "label": list(map(_FASTTEXT.findall, lines.values())),
        }
        columns = {name: Column(each, np.arange(len(lines))) for name, each in cells.items()}
        return Table(str(path), columns, list(lines))
    return table


def _parts(table: Table, split_column: str) -> list[int]:
    name = table.name(split_column, "split_column")
    parts = [_PARTS.get(str(cell).strip().lower(), -1) for cell in table.columns[name]]
    if -1 in parts:
        raise table.complain(name, parts.index(-1), "is not train, validation or test")
    return parts
