"""Architecture search for text classification (Evo-NAS paper, 5.2)."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from nas_gym import checks
from nas_gym.data.arrays import digest
from nas_gym.errors import require_extra
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome
from nas_gym.task import TrainedTask
from nas_gym.text.assessment import assess
from nas_gym.text.baseline import tf_idf
from nas_gym.text.corpus import Corpus
from nas_gym.text.embeddings import DEFAULT, Embeddings
from nas_gym.text.source import PathName, load_examples
from nas_gym.text.space import CHOICES, SPACE, active_values
from nas_gym.text.splitting import TEST

_log = logging.getLogger(__name__)


class TextTask(TrainedTask):
    name = "text"
    score_name = "ROC-AUC"
    default_budget = {"minutes": 15}  # noqa: RUF012
    cost_unit = "training samples"
    preset = "evo-nas-text"
    floor = 0.0
    search_settings = ("time_limit",)
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {k: {"_old_format": k} for k in (1, 3)}

    def __init__(
        self,
        dataset: PathName = "sms_spam",
        data: PathName | None = None,
        text_column: str = "text",
        label_column: str | Sequence[str] = "label",
        label_separator: str | None = None,
        split_column: str | None = None,
        split_seed: int = 0,
        encoding: str = "utf-8",
        embeddings: PathName = DEFAULT,
        sample_scale: float = 1.0,
        early_stopping: bool = True,
        time_limit: float | None = None,
        group_copies: bool = True,
        legacy_reading: bool = False,
        stopping_checks: int = 2,
        labels_are_classes: bool = False,
        _old_format: int = 0,
    ) -> None:
        if _old_format == 1:
            group_copies = False
            legacy_reading = True
            stopping_checks = 3
        stopping_checks = checks.integer("stopping_checks", stopping_checks, 1, 1000)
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
            group_copies=group_copies,
            legacy_reading=legacy_reading,
            labels_are_classes=labels_are_classes,
            _old_format=_old_format,
        )
        _log.info(f"{Path(dataset).name}: {examples.summary()}")
        from nas_gym.text.training import Trainer

        pretrained = Embeddings(embeddings)
        multi_label = examples.multi_label
        corpus = Corpus(examples, pretrained)
        self.trainer: Trainer = Trainer(
            corpus, multi_label, sample_scale, early_stopping, limit, stopping_checks
        )
        self.time_limit = limit + 60  # A trial stops itself; this is for one that cannot.
        self.space = SPACE
        self._test_groups = examples.groups[examples.parts == TEST]
        self._reports: dict[bytes, dict[str, Any] | None] = {}  # Of chosen models, by their hash.
        self._facts: dict[str, Any] = {
            "classes": examples.classes,
            "multi_label": multi_label,
            "at_least_one": bool(examples.targets.any(1).all()),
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
            "group_copies": group_copies,
            "stopping_checks": stopping_checks,
        }

    def ready(self, choices: list[int]) -> bool:
        return self.trainer.corpus.has(self.trainer.corpus.options[choices[0]])

    def prepare(self, choices: list[int]) -> None:
        if not self.ready(choices):
            self.trainer.corpus.encoded()
            self.trainer = replace(self.trainer)  # Workers are sent it again, with the vectors.

    def tested(self, choices: list[int], chosen: Outcome) -> Outcome:
        assert chosen.model is not None
        key = hashlib.sha256(repr(choices).encode() + chosen.model).digest()
        if key not in self._reports:
            self._reports[key] = self._assess(choices, chosen.model)
        if not (report := self._reports[key]):
            return chosen
        details = {"test_accuracy": report["accuracy"], "test_report": report}
        return replace(chosen, test=report["roc_auc"], details=chosen.details | details)

    def _assess(self, choices: list[int], weights: bytes) -> dict[str, Any] | None:
        corpus = self.trainer.corpus
        if not len(self._test_groups):
            return None
        probabilities = self.trainer.test(choices, weights)
        if not np.isfinite(probabilities).all():
            return None
        return assess(
            self._facts["classes"],
            corpus["targets"][corpus["parts"] == TEST],
            self._test_groups,
            probabilities,
            self._baseline,
            self._facts["multi_label"],
            self._facts["at_least_one"],
        )

    @cached_property
    def _baseline(self) -> tuple[float, Array]:
        return tf_idf(self.trainer.corpus, self.trainer.multi_label)

    def save_model(self, choices: list[int], chosen: Outcome, folder: Path) -> None:
        from nas_gym.text.classifier import save_classifier

        assert chosen.model is not None
        test = self.tested(choices, chosen).test
        corpus = self.trainer.corpus
        scores = {"validation": chosen.score, "test": None if math.isnan(test) else test}
        facts = {"choices": active_values(choices), **scores, **self._facts}
        save_classifier(folder, corpus, corpus.options[choices[0]], chosen.model, facts)

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        return CHOICES

    @classmethod
    def shown(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> dict[str, Any]:
        return active_values(choices)
