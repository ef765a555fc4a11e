"""LCBench (Zimmer et al., 2021): 2,000 sampled settings of a funnel-shaped MLP, on 35 data sets."""

from pathlib import Path

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import Folder, checksums_in, converted, located, reading
from nas_gym.data.downloads import Download
from nas_gym.kernels.jit import Array
from nas_gym.listed import ListedSpace, ListedTask, Runs, index_encodings, summarise
from nas_gym.nearest import NearestSpace

_SOURCE = (
    "https://raw.githubusercontent.com/ltiao/LCBenchLite/42ea3c2f1138920d62a089fefd793490a801233e"
)
_CHECKSUMS = checksums_in(Path(__file__).with_name("lcbench_checksums.txt"))
DATASETS = tuple(
    name.removeprefix("lcbench-").removesuffix("-results.parquet")
    for name in _CHECKSUMS
    if name.endswith("-results.parquet")
)
PARAMETERS = (
    *("batch_size", "learning_rate", "momentum", "weight_decay"),
    *("num_layers", "max_units", "max_dropout"),
)
EPOCHS = 50


def _download(dataset: str, part: str) -> Download:
    name = "lcbench-config.parquet" if part == "config" else f"lcbench-{dataset}-{part}.parquet"
    size = "4 MB or more" if part == "metrics" else "0.1 MB"
    return Download(f"{_SOURCE}/{dataset}/{part}.parquet.gzip", name, size, _CHECKSUMS[name])


class LCBenchTask(ListedTask):
    name = "lcbench"
    score_name = "accuracy (%)"
    dataset_names = DATASETS
    metric_names = ("parameters",)

    def __init__(
        self,
        dataset: str = "Fashion-MNIST",
        data: Folder | None = None,
        match: str = "nearest",
        multi_fidelity: bool = False,
    ) -> None:
        checks.one_of("dataset", dataset, DATASETS)
        checks.one_of("match", match, ("nearest", "exact"))
        curves = checks.flag("multi_fidelity", multi_fidelity)
        files = located(self.downloads(dataset, curves), data)
        arrays, checksum = converted(f"lcbench-{dataset}", files, lambda: _convert(*files))
        choices = {name: arrays[name].tolist() for name in PARAMETERS}
        space = (NearestSpace if match == "nearest" else ListedSpace)(choices, arrays)
        self.set_results(space, arrays, levels=range(1, EPOCHS + 1) if curves else None)
        self.title = f"LCBench {dataset}"
        self.protocol = {"dataset": dataset, "checksum": checksum, "match": match}
        if curves:  # Only their file has times.
            self.cost_unit = "simulated training seconds"
            self.protocol["multi_fidelity"] = True

    @staticmethod
    def downloads(dataset: str, curves: bool = False) -> list[Download]:
        """Return the settings, which all data sets share, the results, and perhaps the curves."""
        parts = ("results", "metrics") if curves else ("results",)
        return [_download("adult", "config"), *(_download(dataset, part) for part in parts)]


def _columns(path: Path, *names: str) -> list[Array]:
    """Return those columns, sorted by the first two."""
    import pyarrow.parquet

    with path.open("rb") as file:
        table = pyarrow.parquet.ParquetFile(file).read()
    columns = [np.array(table[name].to_pylist()) for name in names]
    return [column[np.lexsort(columns[1::-1])] for column in columns]


def _convert(settings: Path, results: Path, curves: Path | None = None) -> dict[str, Array]:
    with reading(settings):
        trials, *columns = _columns(settings, "trial", *PARAMETERS)
        values, indices = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    arrays = dict(zip(PARAMETERS, values, strict=True)) | index_encodings(np.stack(indices, 1))
    with reading(results):
        names = ("trial", "final_val_accuracy", "final_test_accuracy", "model_parameters")
        listed, score, test, size = _columns(results, *names)
        if not np.array_equal(listed, trials):
            raise ValueError(f"its trials are not those of {settings.name}")
    cost = np.ones(len(trials))
    levels = 1
    if curves:
        with reading(curves):
            measured = ("Train/val_accuracy", "Train/test_result", "time")
            listed, epochs, *points = _columns(curves, "trial", "epoch", *measured)
            trained = (epochs >= 1) & (epochs <= EPOCHS)  # Row 0 is untrained, and 51 one more.
            if not np.array_equal(listed[trained], trials.repeat(EPOCHS)):
                raise ValueError(f"it lacks {EPOCHS} epochs of each trial of {settings.name}")
        score, test, cost = (column[trained].astype(float) for column in points)
        levels = EPOCHS
    runs = Runs(np.arange(len(score)), score, cost, test, [size.repeat(levels)])
    return arrays | summarise(runs, levels, each_run=False)
