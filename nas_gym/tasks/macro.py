"""NAS-Bench-Macro (Su et al., 2021): eight layers of three blocks each, on CIFAR-10."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import Folder, converted, located, reading
from nas_gym.data.downloads import Download
from nas_gym.kernels.jit import Array
from nas_gym.listed import NOISES, ListedSpace, ListedTask, Runs, index_encodings, summarise

LAYERS = 8
CHOICES = {f"layer_{k + 1}": ("identity", "mb3_k3", "mb6_k5") for k in range(LAYERS)}
_FILE = Download(
    "https://raw.githubusercontent.com/xiusu/NAS-Bench-Macro/"
    "61a2bfc2ca0dce04d0997e6cf498047c27d6acf2/data/nas-bench-macro_cifar10.json",
    "nas-bench-macro_cifar10.json",
    "1.2 MB",
    "686dee8363cc21cca8c1f321ad5749454f2d9b9ca5972682e137e539bc522297",
)


class MacroTask(ListedTask):
    """The source has only test accuracies. They are the score, so no test score is held out."""

    name = "macro"
    score_name = "test accuracy (%)"
    dataset_names = ("cifar10",)
    metric_names = ("parameters", "flops")

    def __init__(
        self, dataset: str = "cifar10", data: Folder | None = None, noise: str = "mean"
    ) -> None:
        checks.one_of("dataset", dataset, self.dataset_names)
        checks.one_of("noise", noise, NOISES)
        (path,) = located(self.downloads(dataset), data)
        arrays, checksum = converted("macro", [path], lambda: _convert(path))
        self.set_results(ListedSpace(CHOICES, arrays), arrays, noise)
        self.title = "NBMacro cifar10"
        self.protocol = {"dataset": dataset, "checksum": checksum, "noise": noise}

    @staticmethod
    def downloads(dataset: str) -> list[Download]:
        return [_FILE]

    @classmethod
    def notation(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        return "".join(map(str, choices))


def _network(code: str) -> str:
    """Layers 4 and 5 have one shape, as have 7 and 8, so an identity may stand in either."""
    first, second = (pair[::-1] if pair[0] == "0" else pair for pair in (code[3:5], code[6:8]))
    return code[:3] + first + code[5] + second


def _convert(path: Path) -> dict[str, Array]:
    with reading(path):
        stored = json.loads(path.read_bytes())
        codes = sorted(stored, reverse=True)  # So that each network's own code is its first.
        if not codes or any(len(code) != LAYERS or code.strip("012") for code in codes):
            raise ValueError(f"its keys are not {LAYERS} digits from 0 to 2")
        _, first, owners = np.unique(list(map(_network, codes)), True, True)
        rows = [
            (key, accuracy, entry["params"], entry["flops"])
            for key, entry in enumerate(stored[codes[index]] for index in first)
            for accuracy in entry["test_acc"]
        ]
        keys, score, *metrics = np.array(rows, float).T
    runs = Runs(keys.astype(np.int64), score, np.ones(len(keys)), None, metrics)
    return index_encodings(np.array([list(map(int, c)) for c in codes]), owners) | summarise(runs)
