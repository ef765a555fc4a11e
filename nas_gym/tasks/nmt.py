"""NMTLC (Zhang and Duh, 2024): Transformers on eight translation tasks, trained until converged."""

from collections import Counter
from pathlib import Path

from nas_gym.data.benchmarks import Folder, load_plain, reading
from nas_gym.data.downloads import Download
from nas_gym.tasks.sampled_curves import Curve, SampledCurvesTask

FROM_SCRATCH = (
    *("material-so-en", "material-sw-en", "robust19-en-ja", "robust19-ja-en"),
    *("ted-ru-en", "ted-zh-en"),
)
FINE_TUNED = ("fr-en", "zh-en")
_FILE = Download(
    "https://raw.githubusercontent.com/Este1le/hpo_nmt/"
    "7bd0a402b332a6fdea8bdfeabb0271afa5c5be1f/lc_datasets/nmtlc.pkl",
    "nmtlc.pickle",
    "1.5 MB",
    "42ecab6a7f3c93c7697714cf1082318274e232e04d79bf4400bfc55d6a766eca",
)


class NMTTask(SampledCurvesTask):
    name = "nmt"
    family = "NMT"
    score_name = "perplexity"
    cost_unit = "checkpoints"
    dataset_names = (*FROM_SCRATCH, *FINE_TUNED)
    minimise = True

    def __init__(
        self,
        dataset: str = "ted-ru-en",
        data: Folder | None = None,
        match: str = "nearest",
        multi_fidelity: bool = False,
    ) -> None:
        super().__init__(dataset, data, match, multi_fidelity)

    @staticmethod
    def downloads(dataset: str) -> list[Download]:
        return [_FILE]

    @staticmethod
    def curves(dataset: str, *files: Path) -> list[Curve]:
        """Trainings that the file lists with equal settings are numbered, as the choice variant."""
        (path,) = files
        curves = []
        counts = Counter[str]()
        with reading(path), path.open("rb") as file:
            for entry in load_plain(file):
                if entry["dataset_name"] != dataset:
                    continue
                settings = {"basemodel": entry["basemodel"], **entry["hyperparams"]}
                counts[repr(settings)] += 1
                values = settings | {"variant": f"v{counts[repr(settings)]}"}
                scores = list(map(float, entry["perplexity_curve"]))
                curves.append(Curve(values, scores, range(1, len(scores) + 1), is_finished=True))
            if not curves:
                raise KeyError(dataset)
        return curves
