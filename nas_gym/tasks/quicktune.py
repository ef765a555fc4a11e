"""Quick-Tune (Arango et al., 2024): fine-tuning 24 image backbones on 26 Meta-Album data sets."""

import csv
import itertools
import json
from collections.abc import Mapping
from pathlib import Path

from nas_gym.data.benchmarks import Folder, reading
from nas_gym.data.downloads import Download
from nas_gym.tasks.sampled_curves import Curve, SampledCurvesTask

DATASETS = (
    *("ACT_40", "ACT_410", "APL", "AWA", "BCT", "BRD", "BTS", "CRS", "DOG", "FLW", "FNG", "INS_2"),
    *("MED_LF", "PLK", "PLT_DOC", "PLT_NET", "PLT_VIL", "PNU", "PRT", "RESISC", "RSD", "RSICB"),
    *("SPT", "TEX", "TEX_ALOT", "TEX_DTD"),
)
EPOCHS = 50  # A shorter curve was cut off.
_SOURCE = (
    "https://raw.githubusercontent.com/rapanti/quicktune/"
    "41e6a2172d1bae7a083e9f00ce7b94e2609b4a58/src/quicktune/data/.mtlbm/extended"
)
_FILES = (
    Download(
        f"{_SOURCE}/table.csv",
        "quicktune-settings.csv",
        "1 MB",
        "6417d75d762de2589c1a24f8939944c1198983924cedc33a298a346fa0203a08",
    ),
    Download(
        f"{_SOURCE}/curves/perf.json",
        "quicktune-scores.json",
        "3.5 MB",
        "afd95158cf828473fedf36a94d412634fa7ee427dc88c7ed882a266721f96d64",
    ),
    Download(
        f"{_SOURCE}/curves/cost.json",
        "quicktune-costs.json",
        "3.7 MB",
        "3e9fc973232332dbf980c6275cd516e4bc3fef224c9903b10f92d5c1aad27177",
    ),
)


class QuickTuneTask(SampledCurvesTask):
    name = "quicktune"
    family = "QuickTune"
    score_name = "accuracy (%)"
    cost_unit = "simulated training seconds"
    dataset_names = DATASETS

    def __init__(
        self,
        dataset: str = "APL",
        data: Folder | None = None,
        match: str = "nearest",
        multi_fidelity: bool = False,
    ) -> None:
        super().__init__(dataset, data, match, multi_fidelity)

    @staticmethod
    def downloads(dataset: str) -> list[Download]:
        return list(_FILES)

    @staticmethod
    def curves(dataset: str, *files: Path) -> list[Curve]:
        settings_file, scores_file, costs_file = files
        with reading(scores_file):
            listed = json.loads(scores_file.read_bytes())[dataset]
            scores = {number: list(map(float, curve)) for number, curve in listed.items()}
        with reading(costs_file):
            seconds = json.loads(costs_file.read_bytes())[dataset]
            costs = {number: list(itertools.accumulate(seconds[number])) for number in scores}
            if any(len(costs[number]) != len(scores[number]) for number in scores):
                raise ValueError(f"its epochs are not those of {scores_file.name}")
        with reading(settings_file), settings_file.open(newline="", encoding="utf-8-sig") as file:
            rows = {row.pop(""): row for row in csv.DictReader(file)}
            return [
                Curve(_values(rows[number]), curve, costs[number], len(curve) == EPOCHS)
                for number, curve in scores.items()
            ]


def _values(row: Mapping[str, str]) -> dict[str, str | float]:
    """A choice of names has a column cat:CHOICE:NAME for each, of which one holds 1."""
    values: dict[str, str | float] = {}
    for column, text in row.items():
        number = float(text)
        if not column.startswith("cat:"):
            values[column] = int(number) if number.is_integer() else number
        elif number:
            _, choice, name = column.split(":")
            values[choice] = name
    return values
