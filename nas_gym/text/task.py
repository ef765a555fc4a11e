"""Architecture search for text classification (Evo-NAS paper, 5.2)."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.data.arrays import digest
from nas_gym.data.tabular import existing_file
from nas_gym.errors import ArgumentError, require_extra
from nas_gym.outcome import Outcome
from nas_gym.task import TrainedTask
from nas_gym.text.corpus import Corpus
from nas_gym.text.datasets import DATASETS
from nas_gym.text.embeddings import DEFAULT, Embeddings
from nas_gym.text.examples import Examples, examples_of, read_file
from nas_gym.text.space import CHOICES, TextSpace, active_values

PathName = str | os.PathLike[str]


def load_examples(
    dataset: PathName = "sms_spam",
    data: PathName | None = None,
    *,
    text_column: str = "text",
    label_column: str = "label",
    label_separator: str | None = None,
    split_column: str | None = None,
    split_seed: int = 0,
    encoding: str = "utf-8",
) -> Examples:
    """The texts, labels and split that the environment uses under the same arguments."""
    checks.integer("split_seed", split_seed, 0, checks.MAX_SEED)
    columns = (
        checks.text("text_column", text_column),
        checks.text("label_column", label_column),
        None if label_separator is None else checks.text("label_separator", label_separator),
        None if split_column is None else checks.text("split_column", split_column),
    )
    if not isinstance(dataset, str) or dataset not in DATASETS:
        if not isinstance(dataset, str | os.PathLike) or not Path(dataset).expanduser().exists():
            raise ArgumentError(
                f"dataset must be a file or one of {', '.join(DATASETS)}; {dataset} is neither"
            )
        path = existing_file("dataset", dataset)
        return examples_of(path, *read_file(path, *columns, encoding), split_seed)
    if columns != ("text", "label", None, None):
        raise ArgumentError(f"{dataset} has fixed columns: to read your own file, set dataset=FILE")
    named = DATASETS[dataset]
    path = named.file(data)
    examples = examples_of(path, named.rows(path), None, split_seed)
    if examples.targets.shape != named.shape:
        found, paper = (
            f"{r:,} rows and {c} classes" for r, c in (examples.targets.shape, named.shape)
        )
        print(f"{path} has {found}; the paper's {dataset} has {paper}", file=sys.stderr)
    return examples


class TextTask(TrainedTask):
    name = "text"
    default_budget = {"minutes": 15}  # noqa: RUF012
    cost_unit = "training samples"
    floor = 0.0

    def __init__(
        self,
        dataset: PathName = "sms_spam",
        data: PathName | None = None,
        text_column: str = "text",
        label_column: str = "label",
        label_separator: str | None = None,
        split_column: str | None = None,
        split_seed: int = 0,
        encoding: str = "utf-8",
        embeddings: PathName = DEFAULT,
        sample_scale: float = 1.0,
        early_stopping: bool = True,
        time_limit: float | None = None,
    ) -> None:
        sample_scale = checks.positive("sample_scale", sample_scale)
        checks.number("sample_scale", sample_scale, 0, 1000)
        early_stopping = checks.flag("early_stopping", early_stopping)
        usual = 300.0 if early_stopping else 7200.0
        limit = usual if time_limit is None else checks.positive("time_limit", time_limit)
        require_extra("TextClsWideDeep-v0", "text", "torch", "transformers")
        examples = load_examples(
            dataset,
            data,
            text_column=text_column,
            label_column=label_column,
            label_separator=label_separator,
            split_column=split_column,
            split_seed=split_seed,
            encoding=encoding,
        )
        from nas_gym.text.training import Trainer

        pretrained = Embeddings(embeddings)
        multi_label = bool(examples.targets.sum(1).max() > 1)
        corpus = Corpus(examples, pretrained)
        self.trainer: Trainer = Trainer(corpus, multi_label, sample_scale, early_stopping, limit)
        self.time_limit = limit + 60  # A trial stops itself; this is for one that cannot.
        self.space = TextSpace()
        self._facts = {
            "classes": examples.classes,
            "multi_label": multi_label,
            "text_column": text_column,
        }
        self.protocol = {
            "dataset": Path(dataset).name,
            "checksum": examples.checksum,
            "split": "/".join(map(str, np.bincount(examples.parts, minlength=3))),
            "split_checksum": digest(examples.parts.tolist())[:16],
            "embeddings": pretrained.checksum[:16],
            "sample_scale": sample_scale,
            "early_stopping": early_stopping,
            "time_limit": limit,
        }

    def tested(self, choices: list[int], chosen: Outcome) -> Outcome:
        assert chosen.model is not None
        test, right = self.trainer.test(choices, chosen.model)
        details = {} if math.isnan(test) else {"test_accuracy": right}
        return replace(chosen, test=test, details=chosen.details | details)

    def save_model(self, choices: list[int], chosen: Outcome, folder: Path) -> None:
        from nas_gym.text.classifier import save_classifier

        assert chosen.model is not None
        test, corpus = self.tested(choices, chosen).test, self.trainer.corpus
        scores = {"validation": chosen.score, "test": None if math.isnan(test) else test}
        facts = {"choices": active_values(choices), **scores, **self._facts}
        save_classifier(folder, corpus, corpus.options[choices[0]], chosen.model, facts)

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        return CHOICES

    @classmethod
    def shown(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> dict[str, Any]:
        return active_values(choices)
