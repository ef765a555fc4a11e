"""Keeping the weights that earned a trial's score, and finding them again."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

from nas_gym.files import staged

_FOLDER = "weights-by-score"  # In a trial's folder. Each file is a state_dict, named by its score.


class Keeper:
    """Saves a model whenever its score changes, and keeps the files of its latest and best scores.

    Those are the two that a training may end on. An unchanged score saves nothing, since a function
    that reports its best so far has trained on past the weights that earned it.
    """

    def __init__(self, model: nn.Module, trial_folder: Path, minimise: bool) -> None:
        self._model = model
        self._folder = trial_folder / _FOLDER
        self._best_of = min if minimise else max
        self._scores: list[float] = []  # Of the files that this has written, the latest last.

    def keep(self, score: float) -> None:
        if not math.isfinite(score) or score in self._scores[-1:]:
            return
        if not self._path(score).exists():  # Or it was earned before this trial was taken up.
            with staged(self._path(score)) as scratch:
                torch.save(self._model.state_dict(), scratch)
        kept = [self._best_of([*self._scores, score]), score]
        for old in set(self._scores) - set(kept):
            self._path(old).unlink(missing_ok=True)
        self._scores = kept

    def _path(self, score: float) -> Path:
        return self._folder / f"{score!r}.pt"


def weights_of(trial_folder: Path, score: float | None) -> dict[str, Tensor] | None:
    """Return the weights that earned the score, if they are there. Without one, return any."""
    files = {float(path.stem): path for path in (trial_folder / _FOLDER).glob("[-0-9]*.pt")}
    nearest = min(files, key=lambda each: abs(each - (score or 0)), default=None)
    if nearest is None or (score is not None and not math.isclose(nearest, score, rel_tol=1e-6)):
        return None
    weights: dict[str, Tensor] = torch.load(files[nearest], "cpu", weights_only=True)
    return weights
