"""Where a text task's examples come from, and how they are read."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nas_gym import checks
from nas_gym.data.tabular import existing_file
from nas_gym.errors import ArgumentError
from nas_gym.text.classes import refuse_doubtful, with_one_spelling
from nas_gym.text.datasets import DATASETS
from nas_gym.text.examples import Examples, examples_of, read_file
from nas_gym.text.labels import Labels

PathName = str | os.PathLike[str]
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The arguments of `load_examples`.

    `as_format_3` is for a run that began in format 3 or earlier, whose labels and split must stay.
    """

    dataset: PathName
    data: PathName | None
    text_column: str
    label_column: str | Sequence[str]
    label_separator: str | None
    split_column: str | None
    split_seed: int
    encoding: str
    group_copies: bool
    legacy_reading: bool
    labels_are_classes: bool
    as_format_3: bool = False

    def __post_init__(self) -> None:
        checks.integer("split_seed", self.split_seed, 0, checks.MAX_SEED)
        for argument in ("group_copies", "legacy_reading", "labels_are_classes"):
            checks.flag(argument, getattr(self, argument))
        checks.text("text_column", self.text_column)
        listed = isinstance(self.label_column, list | tuple) and len(self.label_column)
        for name in self.label_column if listed else [self.label_column]:
            checks.text("label_column", name)
        for argument in ("label_separator", "split_column"):
            if (value := getattr(self, argument)) is not None:
                checks.text(argument, value)

    def examples(self) -> Examples:
        """Return the texts, their labels and the split."""
        if isinstance(self.dataset, str) and self.dataset in DATASETS:
            return self._named(self.dataset)
        return self._own()

    def _own(self) -> Examples:
        dataset = self.dataset
        if not isinstance(dataset, str | os.PathLike) or not Path(dataset).expanduser().exists():
            raise ArgumentError(
                f"dataset must be a file or one of {', '.join(DATASETS)}; {dataset} is neither"
            )
        path = existing_file("dataset", dataset)
        old_format = 0
        if self.as_format_3:
            old_format = 1 if self.legacy_reading else 3
        texts, labels, parts = read_file(
            path,
            text_column=self.text_column,
            label_column=self.label_column,
            label_separator=self.label_separator,
            split_column=self.split_column,
            encoding=self.encoding,
            legacy_reading=self.legacy_reading,
            old_format=old_format,
        )
        if not (self.legacy_reading or self.as_format_3):
            labels = with_one_spelling(path, labels)
            if not self.labels_are_classes:
                refuse_doubtful(path, labels, self.label_separator)
        return self._split(path, texts, labels, parts)

    def _named(self, name: str) -> Examples:
        columns = (self.text_column, self.label_column, self.label_separator, self.split_column)
        if columns != ("text", "label", None, None):
            raise ArgumentError(
                f"{name} has fixed columns: to read your own file, set dataset=FILE"
            )
        named = DATASETS[name]
        path = named.file(self.data)
        rows = named.rows(path)
        texts = [text for text, _ in rows]
        examples = self._split(path, texts, Labels([each for _, each in rows]), None)
        if examples.targets.shape != named.shape:
            ours, paper = (
                f"{r:,} rows and {c} classes" for r, c in (examples.targets.shape, named.shape)
            )
            _log.warning(f"{path} has {ours}; the paper's {name} has {paper}")
        return examples

    def _split(
        self, path: Path, texts: Sequence[str], labels: Labels, parts: list[int] | None
    ) -> Examples:
        return examples_of(
            path, texts, labels, parts, self.split_seed, self.group_copies, self.as_format_3
        )
