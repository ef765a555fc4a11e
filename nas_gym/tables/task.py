"""A user's table of results as a task."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from nas_gym import checks
from nas_gym.data.columns import Table
from nas_gym.data.tabular import existing_file, read_table
from nas_gym.errors import ArgumentError
from nas_gym.files import file_digest
from nas_gym.listed import NOISES, ListedSpace, ListedTask, index_encodings, summarise
from nas_gym.nearest import NearestSpace
from nas_gym.tables.headers import holds_kinds_of_score, split_named_in
from nas_gym.tables.old_sweeps import old_reading
from nas_gym.tables.roles import TableArguments
from nas_gym.tables.sweep import Sweep

_DURATION = re.compile(r"\d(:| ?[a-z]+$)", re.IGNORECASE)
Names = str | Sequence[str] | None


def _names(argument: str, given: Names) -> tuple[str, ...]:
    if given is not None and not isinstance(given, str | Sequence):
        checks.refuse(argument, "a list of names", given)
    listed = given.split(",") if isinstance(given, str) else given or ()
    return tuple(checks.text(f"each of {argument}", name).strip() for name in listed)


def _cost_unit(table: Table, named: Mapping[str, str]) -> str | None:
    if "cost" not in named:
        return named.get("fidelity")
    texts = map(str.strip, table.columns[named["cost"]].first_distinct(50))
    return "seconds" if any(_DURATION.search(text) for text in texts) else None


class TableTask(ListedTask):
    name = "table"
    cost_unit = "the table's unit"
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {k: {"_legacy": k} for k in (1, 2, 3)}

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        """The score goes by the name of its column, and of its rows if they are test rows."""
        if name != "score":
            return name
        column = protocol.get("score", name)
        dataset = protocol.get("dataset", "")
        if split_named_in(dataset) in ("test", "training"):
            return f"score ({dataset}: {column})"
        return name if column == name else f"score ({column})"

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        score: str = "score",
        test: str | None = None,
        cost: str | None = None,
        choices: Names = None,
        minimise: bool | None = None,
        noise: str = "mean",
        encoding: str = "utf-8",
        metrics: Names = None,
        fidelity: str | None = None,
        multi_fidelity: bool | None = None,
        dataset_column: str | None = None,
        dataset: str | None = None,
        match: str = "exact",
        decimal: str | None = None,
        short_curves: str | None = None,
        repeats: Names = None,
        finished: Names = None,
        status: Names = None,
        ignore: Names = None,
        _legacy: int = 0,  # The format that a resumed run began in, if that is an earlier one.
    ) -> None:
        checks.one_of("noise", noise, NOISES)
        nearest = checks.one_of("match", match, ("exact", "nearest")) == "nearest"
        if decimal is not None:
            checks.one_of("decimal", decimal, (".", ","))
        if short_curves is not None:
            checks.one_of("short_curves", short_curves, ("finished", "failed"))
        curves = checks.flag(
            "multi_fidelity", bool(fidelity) if multi_fidelity is None else multi_fidelity
        )
        if curves and fidelity is None:
            raise ArgumentError("multi_fidelity needs fidelity: the column of epochs or steps")
        if dataset is not None and dataset_column is None:
            raise ArgumentError("dataset needs dataset_column: the column that names the data set")
        self.metric_names = _names("metrics", metrics)
        roles = {"score": score, "cost": cost, "test": test}
        given = roles | {"fidelity": fidelity, "dataset_column": dataset_column}
        wanted = {k: checks.text(k, v) for k, v in given.items() if v is not None or k == "score"}
        arguments = TableArguments(
            columns=wanted,
            choices=None if choices is None else _names("choices", choices),
            metrics=self.metric_names,
            repeats=_names("repeats", repeats),
            status=_names("status", status),
            finished=_names("finished", finished),
            ignore=_names("ignore", ignore),
            minimise=None if minimise is None else checks.flag("minimise", minimise),
            short_curves=short_curves,
            dataset=None if dataset is None else str(dataset),
            curves=curves,
            nearest=nearest,
            decimal=decimal,
        )
        path = existing_file("data", data)
        table = read_table(path, wanted.values(), encoding, _legacy, nested=not _legacy)
        if _legacy:
            found = old_reading(table, arguments, _legacy)
        else:
            found = Sweep(table, arguments).reading()

        self.minimise = found.minimise
        listed = found.choices
        space = (NearestSpace if nearest else ListedSpace)(listed, index_encodings(found.encodings))
        levels = len(found.levels or [0])
        arrays = summarise(found.runs, levels, each_run=noise == "run")
        self.set_results(space, arrays, noise, found.levels, squash=_legacy != 1)
        # What has a role, or changes along a curve, comes from training.
        by_level = arrays["metrics"].reshape(len(found.encodings), levels, len(self.metric_names))
        changes = (np.fmax.reduce(by_level, 1) > np.fmin.reduce(by_level, 1)).any(0)
        self._bought = {
            name
            for name, changed in zip(self.metric_names, changes, strict=True)
            if changed
            or name in found.trained
            or table.name(name, "metrics") in found.named.values()
        }
        self.title = path.name if dataset is None else f"{path.name} {dataset}"
        self.cost_unit = _cost_unit(table, found.named) or self.cost_unit

        self.protocol = {"checksum": file_digest(path), **{k: found.named.get(k) for k in roles}}
        self.protocol |= (
            {"columns": list(listed), "match": match} if nearest else {"choices": listed}
        )
        self.protocol |= {"minimise": self.minimise, "noise": noise}
        unusual = {
            **{role: found.named.get(role) for role in ("fidelity", "dataset_column")},
            "dataset": arguments.dataset,
            "multi_fidelity": curves,
            "decimal": decimal,
            "short_curves": short_curves,
            **{k: list(getattr(arguments, k)) for k in ("repeats", "status", "finished", "ignore")},
            "rows_left_out": found.left_out,
            "squashed": self.tail > 0,
        }
        self.protocol |= {key: value for key, value in unusual.items() if value}

    @classmethod
    def arguments_for(cls, arguments: dict[str, Any], metrics: Sequence[str]) -> dict[str, Any]:
        named = _names("metrics", arguments.get("metrics"))
        if not metrics:
            return arguments
        return arguments | {"metrics": list(dict.fromkeys([*named, *metrics]))}

    def knowable(self) -> Sequence[str]:
        return [name for name in super().knowable() if name not in self._bought]

    @classmethod
    def datasets(cls, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        if (column := arguments.get("dataset_column")) is None:
            return ()
        path = existing_file("data", arguments.get("data"))
        wanted = [checks.text("dataset_column", column)]
        table = read_table(path, wanted, arguments.get("encoding", "utf-8"), nested=True)
        texts = table.columns[table.name(column, "dataset_column")].distinct()[0]
        if holds_kinds_of_score("", texts):
            # Nothing may be learnt from test rows, nor from a metric that runs the other way.
            return ()
        return tuple(sorted({text.strip() for text in texts}))
