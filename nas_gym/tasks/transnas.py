"""TransNAS-Bench-101 (Duan et al., 2021): two spaces, each trained on seven vision tasks."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import Folder, checksums_in, converted, located, reading
from nas_gym.data.downloads import Download
from nas_gym.kernels.jit import Array
from nas_gym.listed import ListedSpace, ListedTask, Runs, index_encodings, summarise
from nas_gym.pictures import INK, PALETTE, SIZE, canvas, font
from nas_gym.tasks.edge_cells import EDGES, EdgeCellSpace, draw_cell

_METRICS = {
    "class_scene": "top-1 accuracy (%)",
    "class_object": "top-1 accuracy (%)",
    "jigsaw": "top-1 accuracy (%)",
    "room_layout": "negative loss",
    "segmentsemantic": "mIoU (%)",
    "normal": "SSIM",
    "autoencoder": "SSIM",
}
DATASETS = tuple(_METRICS)
_OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3")
_MODULES = ("plain", "double_channels", "halve_resolution", "both")
_FEWEST = 4  # Modules of a macro network.
_MOST = 6
_ABSENT = len(_MODULES)
CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "micro": {f"edge_{source}_{node}": _OPERATIONS for source, node in EDGES},
    "macro": {
        f"module_{k + 1}": _MODULES if k < _FEWEST else (*_MODULES, "none") for k in range(_MOST)
    },
}
_PATTERNS = {"micro": r"64-41414-([0-3]_[0-3]{2}_[0-3]{3})", "macro": r"64-([1-4]{4,6})-basic"}
_SOURCE = (
    "https://raw.githubusercontent.com/tomomasayamasaki/RBFleX-NAS/"
    "cd3a57b39f79a1007b49444a8c6e4d6f803070cd/designspace/Trans_Macro/data/trans"
)
_CHECKSUMS = checksums_in(Path(__file__).with_name("transnas_checksums.txt"))


class TransNASTask(ListedTask):
    """The source has one validation score for each network, and no test scores or times."""

    name = "transnas"
    dataset_names = DATASETS

    def __init__(
        self, space: str = "micro", dataset: str = "class_scene", data: Folder | None = None
    ) -> None:
        checks.one_of("space", space, CHOICES)
        checks.one_of("dataset", dataset, DATASETS)
        (path,) = located([_download(space, dataset)], data)
        name = f"transnas-{space}-{dataset}"
        arrays, checksum = converted(name, [path], lambda: _convert(path, space))
        kind = EdgeCellSpace if space == "micro" else ListedSpace
        self.set_results(kind(CHOICES[space], arrays), arrays)
        self.title = f"TransNAS {space} {dataset}"
        self.protocol = {"space": space, "dataset": dataset, "checksum": checksum}

    @staticmethod
    def downloads(dataset: str) -> list[Download]:
        return [_download(space, dataset) for space in CHOICES]

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        return _METRICS[protocol["dataset"]] if name == "score" else name

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        if protocol["space"] == "micro":
            return draw_cell(choices)
        return _draw_modules([*itertools.takewhile(lambda kind: kind != _ABSENT, choices)])

    @classmethod
    def notation(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        if protocol["space"] == "micro":
            return "64-41414-{}_{}{}_{}{}{}".format(*choices)
        modules = [*choices, _ABSENT]
        return f"64-{''.join(str(k + 1) for k in modules[: modules.index(_ABSENT)])}-basic"


def _draw_modules(modules: Sequence[int]) -> Array:
    """Draw each module's output as a box: tall for its resolution, and wide for its channels."""
    image, pen = canvas()
    gap = SIZE[0] / (len(modules) + 1)
    middle = 135
    pen.line([gap / 2, middle, SIZE[0] - gap / 2, middle], INK, 2)
    height = 110.0
    width = 6.0
    for index, kind in enumerate([None, *modules]):
        name = "input" if kind is None else _MODULES[kind]
        if name in ("halve_resolution", "both"):
            height *= 0.65
        if name in ("double_channels", "both") and width < 20:
            width *= 1.5
        x = gap * (index + 0.5)
        box = x - width, middle - height, x + width, middle + height
        pen.rectangle(box, "white" if kind is None else PALETTE[0], INK)
        pen.multiline_text((x, 262), name.replace("_", "\n"), INK, font(14), "ma", align="center")
    return np.array(image)


def _download(space: str, dataset: str) -> Download:
    name = f"transnas-{space}-{dataset}.json"
    return Download(f"{_SOURCE}/{space}_{dataset}.json", name, "0.2 MB", _CHECKSUMS[name])


def _encodings(string: str, space: str) -> list[list[int]]:
    """Return every encoding of a network. After an absent module, the last has no effect."""
    if not (found := re.fullmatch(_PATTERNS[space], string)):
        raise ValueError(f"{string!r} is no {space} network")
    digits = list(map(int, found[1].replace("_", "")))
    if space == "micro":
        return [digits]
    modules = [digit - 1 for digit in digits] + [_ABSENT] * (_MOST - len(digits))
    if len(digits) > _FEWEST:
        return [modules]
    return [modules, *([*modules[:-1], last] for last in range(_ABSENT))]


def _convert(path: Path, space: str) -> dict[str, Array]:
    with reading(path):
        scores = dict(json.loads(path.read_bytes()))
        each = [_encodings(string, space) for string in scores]
        encodings = np.concatenate(each)
        score = np.array(list(scores.values()), float)
    keys = np.arange(len(each))
    owners = keys.repeat(list(map(len, each)))
    return index_encodings(encodings, owners) | summarise(Runs(keys, score, np.ones(len(keys))))
