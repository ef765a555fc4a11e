"""Keeping the weights that earned a trial's score, and finding them again."""

import functools
import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from nas_gym.errors import DataError
from nas_gym.files import staged
from nas_gym.networks.blueprint import Blueprint
from nas_gym.objective import RunningTrial

FORMAT = 1
_FOLDER = "weights-by-score"  # In a trial's folder. Each file is named by its score.
_OUTPUTS = 256  # The numbers that are kept of each output.
_TOLERANCE = 0.02  # Of their length, since another device or precision rounds otherwise.
_TRAINED_ANOTHER = (
    "train stepped an optimiser, but the model that it was given never changed. If you train a "
    "copy, load its state_dict into that model before each result"
)
_log = logging.getLogger(__name__)


class Saved(NamedTuple):
    """A model as it was when it earned a score.

    Attributes:
        weights: Its `state_dict`.
        seed: Its trial's, from which anything follows that a `state_dict` lacks.
        outputs: The first numbers of each of `Blueprint.outputs`, if it could be run.
        is_trained: False if another model was trained in its place.
    """

    weights: dict[str, Tensor]
    seed: int
    outputs: list[Tensor]
    is_trained: bool
    format: int = FORMAT

    def load_into(self, model: nn.Module, blueprint: Blueprint) -> None:
        """Give a new network these weights. It must then compute what the saved one did."""
        if not self.is_trained:
            raise DataError(f"these weights did not earn the score: {_TRAINED_ANOTHER}")
        advice = (
            "The network's code has been edited since, or train changes the model's layers, or "
            "some of those are in a plain list where PyTorch needs a ModuleList"
        )
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise DataError(f"the winner had other weights: {cause:.200}\n{advice}") from None
        pairs = zip(self.outputs, _outputs(model, blueprint), strict=False)
        if any(a.shape != b.shape or (a - b).norm() > _TOLERANCE * a.norm() for a, b in pairs):
            raise DataError(f"with its weights, this network is not the one that won.\n{advice}")


def _outputs(model: nn.Module, blueprint: Blueprint) -> list[Tensor]:
    with suppress(Exception):  # The user may have given the model another type than its example's.
        outputs = [each for each in blueprint.outputs(model) if each.is_floating_point()]
        return [each.flatten()[:_OUTPUTS].double().clone() for each in outputs]
    return []


class Keeper:
    """Saves a model whenever its score changes, and keeps the files of its latest and best scores.

    Those are the two that a training may end on. An unchanged score saves nothing, since a function
    that reports its best so far has trained on past the weights that earned it.
    """

    def __init__(
        self, model: nn.Module, blueprint: Blueprint, trial: RunningTrial, minimise: bool
    ) -> None:
        self._model = model
        self._blueprint = blueprint
        self._seed = trial.seed
        self._folder = trial.folder / _FOLDER
        self._best_of = min if minimise else max
        self._scores: list[float] = []  # Of the files that this has written, the latest last.
        self._first_total = _total(model)
        self._first_step = _optimiser_steps().count

    def keep(self, score: float) -> None:
        if not math.isfinite(score) or score in self._scores[-1:]:
            return
        if not self._path(score).exists():  # Or it was earned before this trial was taken up.
            outputs = _outputs(self._model, self._blueprint)
            saved = Saved(self._model.state_dict(), self._seed, outputs, self._is_trained())
            with staged(self._path(score)) as scratch:
                torch.save(saved._asdict(), scratch)
        kept = [self._best_of([*self._scores, score]), score]
        for old in set(self._scores) - set(kept):
            self._path(old).unlink(missing_ok=True)
        self._scores = kept

    def _is_trained(self) -> bool:
        has_stepped = _optimiser_steps().count > self._first_step
        if has_stepped and math.isclose(_total(self._model), self._first_total, rel_tol=1e-13):
            _warn_of_another()
            return False
        return True

    def _path(self, score: float) -> Path:
        return self._folder / f"{score!r}.pt"


def _total(model: nn.Module) -> float:
    weights = (weight.detach().cpu() for weight in model.parameters())
    return sum(float(weight.sum(dtype=torch.float64)) for weight in weights)


class _Steps:
    """Counts the steps of every optimiser in this process."""

    count = 0

    def __call__(self, *_: object) -> None:
        self.count += 1


@functools.cache
def _optimiser_steps() -> _Steps:
    steps = _Steps()
    register_optimizer_step_post_hook(steps)
    return steps


@functools.cache
def _warn_of_another() -> None:
    _log.warning(f"The scores count, but no winner can be loaded: {_TRAINED_ANOTHER}.")


def saved_in(trial_folder: Path, score: float | None) -> Saved | None:
    """Return the model that earned the score, if it is there. Without a score, return any."""
    files = {float(path.stem): path for path in (trial_folder / _FOLDER).glob("[-0-9]*.pt")}
    nearest = min(files, key=lambda each: abs(each - (score or 0)), default=None)
    if nearest is None or (score is not None and not math.isclose(nearest, score, rel_tol=1e-6)):
        return None
    return Saved(**torch.load(files[nearest], "cpu", weights_only=True))
