"""HPOLib (Klein and Hutter, 2019): a grid of two-layer networks, on four regression data sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import (
    Folder,
    converted,
    existing_folder,
    load_plain,
    packaged,
    reading,
)
from nas_gym.kernels.jit import Array
from nas_gym.listed import NOISES, ListedSpace, ListedTask, Runs, index_encodings, summarise

DATASETS = (
    *("protein_structure", "parkinsons_telemonitoring"),
    *("slice_localization", "naval_propulsion"),
)
CHOICES: dict[str, Sequence[Any]] = {
    "activation_fn_1": ("relu", "tanh"),
    "activation_fn_2": ("relu", "tanh"),
    "batch_size": (8, 16, 32, 64),
    "dropout_1": (0.0, 0.3, 0.6),
    "dropout_2": (0.0, 0.3, 0.6),
    "init_lr": (0.0005, 0.001, 0.005, 0.01, 0.05, 0.1),
    "lr_schedule": ("cosine", "const"),
    "n_units_1": (16, 32, 64, 128, 256, 512),
    "n_units_2": (16, 32, 64, 128, 256, 512),
}


class HPOLibTask(ListedTask):
    name = "hpolib"
    score_name = "mean squared error"
    cost_unit = "simulated training seconds"
    dataset_names = DATASETS
    metric_names = ("parameters",)
    minimise = True

    def __init__(
        self, dataset: str = "protein_structure", data: Folder | None = None, noise: str = "mean"
    ) -> None:
        checks.one_of("dataset", dataset, DATASETS)
        checks.one_of("noise", noise, NOISES)
        existing_folder(data)  # Taken as by the other families, though nothing is downloaded.
        path = packaged("HPOLib-v0", f"hpolib/{dataset}.pkl")
        arrays, checksum = converted(f"hpolib-{dataset}", [path], lambda: _convert(path))
        self.set_results(ListedSpace(CHOICES, arrays), arrays, noise)
        self.title = f"HPOLib {dataset}"
        self.protocol = {"dataset": dataset, "checksum": checksum, "noise": noise}


def _convert(path: Path) -> dict[str, Array]:
    encodings = np.indices(tuple(map(len, CHOICES.values()))).reshape(len(CHOICES), -1).T
    with reading(path), path.open("rb") as file:
        stored = load_plain(file)
        entries = [stored["".join(map(str, row))] for row in encodings.tolist()]
        loss, seconds, size = (
            np.array([entry[field] for entry in entries])
            for field in ("val_loss", "train_time", "model_size")
        )
    keys = np.arange(len(loss)).repeat(loss.shape[1])
    runs = Runs(keys, loss.ravel(), seconds.ravel(), None, [size.ravel()])
    return index_encodings(encodings) | summarise(runs)
