"""A user's table of results as a task."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from nas_gym._core import checks
from nas_gym.data.arrays import file_digest
from nas_gym.data.tabular import existing_file, read_table
from nas_gym.errors import ArgumentError
from nas_gym.space import hashes_of
from nas_gym.tasks.listed import NOISES, ListedSpace, ListedTask, index_encodings, summarise
from nas_gym.tasks.nearest import NearestSpace
from nas_gym.tasks.sweep import Names, Sweep, column_names

_LOSS = re.compile(r"loss|error|perplexity|(?<![a-z])(err|r?mse|mae|mape|nll|ppl)(?![a-z])")
_log = logging.getLogger(__name__)


class TableTask(ListedTask):
    name = "table"
    cost_unit = "the table's unit"
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {1: {"legacy": True}}

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        """The score goes by the name of its column."""
        column = protocol.get("score") if name == "score" else None
        return f"score ({column})" if column and column != "score" else name

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        score: str = "score",
        test: str | None = None,
        cost: str | None = None,
        choices: Names = None,
        minimise: bool = False,
        noise: str = "mean",
        encoding: str = "utf-8",
        metrics: Names = None,
        fidelity: str | None = None,
        multi_fidelity: bool | None = None,
        dataset_column: str | None = None,
        dataset: str | None = None,
        match: str = "exact",
        decimal: str | None = None,
        legacy: bool = False,
    ) -> None:
        self.minimise = checks.flag("minimise", minimise)
        checks.one_of("noise", noise, NOISES)
        nearest = checks.one_of("match", match, ("exact", "nearest")) == "nearest"
        if decimal is not None:
            checks.one_of("decimal", decimal, (".", ","))
        curves = checks.flag(
            "multi_fidelity", bool(fidelity) if multi_fidelity is None else multi_fidelity
        )
        if curves and fidelity is None:
            raise ArgumentError("multi_fidelity needs fidelity: the column of epochs or steps")
        if dataset is not None and dataset_column is None:
            raise ArgumentError("dataset needs dataset_column: the column that names the data set")
        self.metric_names = column_names("metrics", metrics)
        roles = {"score": score, "cost": cost, "test": test}
        given = roles | {"fidelity": fidelity, "dataset_column": dataset_column}
        wanted = {k: checks.text(k, v) for k, v in given.items() if v is not None or k == "score"}
        path = existing_file("data", data)
        table = read_table(path, wanted.values(), encoding, checks.flag("legacy", legacy))
        sweep = Sweep(table, wanted, self.metric_names, choices, decimal, legacy)

        rows, everywhere = sweep.rows(dataset, curves)
        listed, encodings = sweep.encodings(rows, everywhere, nearest)
        # Numbered in the order of their hashes, so that the order of the rows changes nothing.
        _, first, owners = np.unique(hashes_of(encodings), True, True)
        encodings = encodings[first]
        space = (NearestSpace if nearest else ListedSpace)(listed, index_encodings(encodings))
        runs, levels = sweep.runs(rows, owners), None
        if curves:
            runs, levels = sweep.curves(rows, runs)
        arrays = summarise(runs, len(levels or [0]), each_run=noise == "run")
        self.set_results(space, arrays, noise, levels, squash=not legacy)
        # What has a role, or changes along a curve, comes from training.
        by_level = arrays["metrics"].reshape(
            len(encodings), len(levels or [0]), len(self.metric_names)
        )
        changes = (np.fmax.reduce(by_level, 1) > np.fmin.reduce(by_level, 1)).any(0)
        self._bought = {
            name
            for name, changed in zip(self.metric_names, changes, strict=True)
            if changed or table.name(name, "metrics") in sweep.named.values()
        }
        if not self.minimise and _LOSS.search(score.lower()) and "neg" not in score.lower():
            _log.warning(f"{path}: {score} is being maximised. If it is a loss, set minimise=true")
        self.title = path.name if dataset is None else f"{path.name} {dataset}"
        self.cost_unit = sweep.cost_unit(rows) or self.cost_unit

        self.protocol = {"checksum": file_digest(path), **{k: sweep.named.get(k) for k in roles}}
        self.protocol |= (
            {"columns": list(listed), "match": match} if nearest else {"choices": listed}
        )
        self.protocol |= {"minimise": self.minimise, "noise": noise}
        unusual = {
            **{role: sweep.named.get(role) for role in ("fidelity", "dataset_column")},
            "dataset": None if dataset is None else str(dataset),
            "multi_fidelity": curves,
            "decimal": decimal,
            "rows_left_out": sweep.left_out,
            "squashed": self.tail > 0,
        }
        self.protocol |= {key: value for key, value in unusual.items() if value}

    @classmethod
    def arguments_for(cls, arguments: dict[str, Any], metrics: Sequence[str]) -> dict[str, Any]:
        named = column_names("metrics", arguments.get("metrics"))
        return (
            arguments | {"metrics": list(dict.fromkeys([*named, *metrics]))}
            if metrics
            else arguments
        )

    def knowable(self) -> Sequence[str]:
        return [name for name in super().knowable() if name not in self._bought]

    @classmethod
    def datasets(cls, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        if (column := arguments.get("dataset_column")) is None:
            return ()
        path = existing_file("data", arguments.get("data"))
        wanted = [checks.text("dataset_column", column)]
        table = read_table(path, wanted, arguments.get("encoding", "utf-8"))
        texts = table.columns[table.name(column, "dataset_column")].distinct()[0]
        return tuple(sorted({text.strip() for text in texts}))
