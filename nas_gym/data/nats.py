"""The official NATS-Bench folder (NATS-tss-v1_0-3ffb9-simple): a compressed pickle per cell."""

import bz2
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.benchmarks import load_plain, reading

# For each data set: the runs that have validation scores, and the runs and split of test scores.
# Outside CIFAR-10, "ori-test" holds the validation and the test images, so it is never read.
_SPLITS = {
    "cifar10": ("cifar10-valid", "cifar10", "ori-test"),
    "cifar100": ("cifar100", "cifar100", "x-test"),
    "imagenet": ("ImageNet16-120", "ImageNet16-120", "x-test"),
}


class Training(NamedTuple):
    """A cell under one schedule. Curves have a column per epoch, and NaN where none is stored."""

    score: NDArray[np.float64]  # A row per run.
    seconds: NDArray[np.float64]  # The total so far.
    test: NDArray[np.float64]  # The mean of the runs.
    latency: float


def cell_files(folder: Path | None) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 6 + ".pickle.pbz2")) if folder else []


def read_cell(path: Path, dataset: str, schedules: list[int]) -> tuple[str, list[Training]]:
    """The architecture string, and the cell's results under each schedule (12 or 200 epochs)."""
    with reading(path), bz2.open(path) as file:
        stored = load_plain(file)
        trainings = [_training(stored[str(n)]["all_results"], dataset, n) for n in schedules]
        return stored[str(schedules[0])]["arch_str"], trainings


def _training(results: dict[tuple[str, int], Any], dataset: str, epochs: int) -> Training:
    def runs_on(name: str) -> list[Any]:
        return [results[key] for key in sorted(results) if key[0] == name]

    def curves(runs: list[Any], split: str) -> NDArray[np.float64]:
        keys = [f"{split}@{epoch}" for epoch in range(epochs)]
        return np.array([list(map(run["eval_acc1es"].get, keys)) for run in runs], float)

    validated, tested, split = _SPLITS[dataset]
    if not (runs := runs_on(validated)):
        raise ValueError(f"it has no {epochs}-epoch run on {validated}")
    seconds = np.cumsum([[run["train_times"][e] for e in range(epochs)] for run in runs], 1)
    tests = curves(runs_on(tested), split)
    test = tests.mean(0) if len(tests) else np.full(epochs, np.nan)
    latencies = [value for run in runs for value in run["latency"] or ()]
    latency = float(np.mean(latencies)) if latencies else np.nan
    return Training(curves(runs, "x-valid"), seconds, test, latency)
