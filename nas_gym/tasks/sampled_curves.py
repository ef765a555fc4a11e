"""Benchmarks of sampled settings, each trained once, with a learning curve of any length."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import Folder, converted, located
from nas_gym.data.downloads import Download
from nas_gym.kernels.jit import Array
from nas_gym.listed import ListedSpace, ListedTask, Runs, index_encodings, summarise
from nas_gym.nearest import NearestSpace
from nas_gym.tables.curves import at_every_level
from nas_gym.tables.statuses import Ending


class Curve(NamedTuple):
    """One training. Its costs are totals, with one for each score."""

    values: Mapping[str, str | float]
    scores: Sequence[float]
    costs: Sequence[float]
    is_finished: bool


class SampledCurvesTask(ListedTask):
    """The curves follow the rules of a user's table. A subclass only reads them."""

    family: str

    def __init__(self, dataset: str, data: Folder | None, match: str, multi_fidelity: bool) -> None:
        checks.one_of("dataset", dataset, self.dataset_names)
        checks.one_of("match", match, ("nearest", "exact"))
        has_levels = checks.flag("multi_fidelity", multi_fidelity)
        files = located(self.downloads(dataset), data)
        name = f"{self.name}-{dataset}-{'curves' if has_levels else 'ends'}"
        arrays, checksum = converted(
            name, files, lambda: _arrays(self.curves(dataset, *files), has_levels)
        )
        choices = json.loads(arrays["choices"].item())
        space = (NearestSpace if match == "nearest" else ListedSpace)(choices, arrays)
        count = len(arrays["mean"]) // len(space.encodings)
        self.set_results(space, arrays, levels=range(1, count + 1) if has_levels else None)
        self.title = f"{self.family} {dataset}"
        self.protocol = {"dataset": dataset, "checksum": checksum, "match": match}
        if has_levels:
            self.protocol["multi_fidelity"] = True

    @staticmethod
    @abstractmethod
    def downloads(dataset: str) -> list[Download]:
        """Return the files that `curves` reads."""

    @staticmethod
    @abstractmethod
    def curves(dataset: str, *files: Path) -> list[Curve]:
        """Return the trainings on a data set. No two have the same values."""


def _arrays(curves: list[Curve], has_levels: bool) -> dict[str, Array]:
    """Without levels, only finished trainings count. A setting that never varies is no choice."""
    listed = {name: sorted({each.values[name] for each in curves}) for name in curves[0].values}
    choices = {name: values for name, values in listed.items() if len(values) > 1}
    if not has_levels:
        ends = (each for each in curves if each.is_finished)
        curves = [each._replace(scores=each.scores[-1:], costs=each.costs[-1:]) for each in ends]
    encodings = [[choices[name].index(each.values[name]) for name in choices] for each in curves]
    lengths = [len(each.scores) for each in curves]
    run_of = np.arange(len(curves)).repeat(lengths)
    scores = np.concatenate([each.scores for each in curves], dtype=float)
    costs = np.concatenate([each.costs for each in curves], dtype=float)
    endings = np.array([Ending.FINISHED if each.is_finished else Ending.FAILED for each in curves])
    level_of = np.concatenate(list(map(np.arange, lengths)))
    runs = at_every_level(Runs(run_of, scores, costs), run_of, level_of, endings)
    arrays = index_encodings(np.array(encodings)) | summarise(runs, max(lengths), each_run=False)
    return arrays | {"choices": np.array([json.dumps(choices)])}
