"""One trial: train a child model, stopping early on validation."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from nas_gym.outcome import Outcome, Trial
from nas_gym.text.auc import accuracy, roc_auc
from nas_gym.text.calibration import calibration
from nas_gym.text.corpus import Corpus
from nas_gym.text.examples import TEST, TRAIN, VALIDATION
from nas_gym.text.features import pooled_name, stream_name
from nas_gym.text.model import (
    Model,
    Tensors,
    best_device,
    initial_values,
    lazy_zeros,
    loss,
    small_steps,
)
from nas_gym.text.optimisers import FTRL, Adagrad, LazyAdam, Optimiser
from nas_gym.text.space import active_values

ADAGRAD_BATCH = 128
PATIENCE = 3  # Checks in a row without progress.
PROGRESS = 0.1  # The share of the remaining error, 1 - ROC-AUC, that progress must remove.
CHECKED_ROWS = 4000  # Of the validation rows, at most, in a check. The reward uses them all.


@dataclass(frozen=True)
class Trainer:
    """Called with a trial, here or in a worker."""

    corpus: Corpus
    multi_label: bool
    sample_scale: float
    early_stopping: bool
    time_limit: float

    def _rows(self, part: int) -> NDArray[Any]:
        return np.flatnonzero(self.corpus["parts"] == part)

    @small_steps()
    def __call__(self, trial: Trial) -> Outcome:
        deadline, rng = time.perf_counter() + self.time_limit, np.random.default_rng(trial.seed)
        config, training = active_values(trial.choices), self._rows(TRAIN)
        learner = _Learner(self.corpus, trial.choices, self.multi_label, rng)
        size = config.get("adam_batch", ADAGRAD_BATCH)
        total = max(1.0, config["samples"] * self.sample_scale)
        steps = math.ceil(total / size)
        # A longer allowance is also more patient, or early stopping would leave it no effect.
        interval = math.ceil(math.sqrt(total * len(training)) / 16 / size)
        checked = self._checked_rows()
        best, mark, waited, step = -1.0, -1.0, 0, 0
        for step, rows in enumerate(itertools.islice(_batches(training, size, rng), steps), 1):
            if not learner.step(rows):
                return Outcome(fault="diverged", cost=step * size)
            if time.perf_counter() > deadline:
                return Outcome(fault=f"timed out after {self.time_limit:g} s", cost=step * size)
            if self.early_stopping and (step % interval == 0 or step == steps):
                score = self._measure(learner.model, checked)[0]
                if score > best:
                    best = score
                    learner.remember()
                progress = 1 - score < (1 - PROGRESS) * (1 - mark)
                mark, waited = (score, 0) if progress else (mark, waited + 1)
                if waited == PATIENCE:
                    break

        learner.go_back()
        logits, targets = learner.model.answers(checked), self.corpus["targets"][checked]
        learner.model.rescale(*calibration(logits, targets, self.multi_label))
        score, right = self._measure(learner.model, self._rows(VALIDATION))
        if math.isnan(score):
            return Outcome(fault="diverged", cost=step * size)
        tensors = {
            k: v.detach().cpu().clone()
            for k, v in learner.model.tensors.items()
            if score > trial.beat
        }
        weights = safetensors.torch.save(tensors) if tensors else None
        return Outcome(score, step * size, details={"accuracy": right}, model=weights)

    def _checked_rows(self) -> NDArray[Any]:
        """Evenly spaced, with the first row of every class."""
        rows = self._rows(VALIDATION)
        firsts = rows[self.corpus["targets"][rows].argmax(0)]
        return np.union1d(rows[:: math.ceil(len(rows) / CHECKED_ROWS)], firsts)

    def _measure(self, model: Model, rows: NDArray[Any]) -> tuple[float, float]:
        scores, targets = model.probabilities(rows, self.multi_label), self.corpus["targets"][rows]
        if not np.isfinite(scores).all():
            return math.nan, math.nan
        return roc_auc(targets, scores), accuracy(targets, scores)

    @small_steps()
    def test(self, choices: list[int], weights: bytes) -> NDArray[np.float64]:
        """The probabilities of the test rows, by the very weights that a trial returned."""
        tensors = {k: v.to(best_device()) for k, v in safetensors.torch.load(weights).items()}
        model = Model(active_values(choices), self.corpus.options[choices[0]], self.corpus, tensors)
        return model.probabilities(self._rows(TEST), self.multi_label)


def _batches(rows: NDArray[Any], size: int, rng: np.random.Generator) -> Iterator[NDArray[Any]]:
    """Endless shuffled passes, in batches that are always full."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(rows)])
        yield waiting[:size]
        waiting = waiting[size:]


class _Learner:
    """A new model with its optimisers, and a copy of its best weights so far."""

    def __init__(
        self, corpus: Corpus, choices: list[int], multi_label: bool, rng: np.random.Generator
    ) -> None:
        config, option, device = active_values(choices), corpus.options[choices[0]], best_device()
        self._targets, self._multi_label, self._rng = corpus["targets"], multi_label, rng
        classes, width = self._targets.shape[1], corpus[option.table].shape[1]
        pooled = corpus[pooled_name(option)].shape[1]
        initial = dict(initial_values(config, pooled, width, classes, rng))
        counts = self._targets.sum(0, where=corpus["parts"][:, None] == TRAIN) + 0.5
        rest = (
            np.count_nonzero(corpus["parts"] == TRAIN) + 1 - counts
            if multi_label
            else counts.mean()
        )
        initial["output.bias"] = np.log(counts / rest)
        tensors = {
            k: torch.tensor(v, dtype=torch.float32, device=device) for k, v in initial.items()
        }

        # The trained dense tensors are views of one vector, which takes a single update per step.
        self._dense = [name for name in tensors if not name.endswith((".mean", ".variance"))]
        flat = torch.cat([tensors[name].flatten() for name in self._dense])
        sizes = [tensors[name].numel() for name in self._dense]
        for name, view in zip(self._dense, flat.split(sizes), strict=True):
            tensors[name] = view.view(tensors[name].shape).detach().requires_grad_()
        kernels = np.repeat([name.endswith(".kernel") for name in self._dense], sizes)
        self._flat, self._l2 = flat, config["deep_l2"] * torch.tensor(kernels, device=device)

        deep = Adagrad if config["optimizer"] == "adagrad" else LazyAdam
        self._dense_optimiser = deep(flat, config["deep_rate"])
        tensors["wide"] = lazy_zeros((len(corpus["rarity"]), classes), device)
        self._sparse: dict[str, Optimiser] = {
            "wide": FTRL(tensors["wide"], config["wide_rate"], config["wide_l1"])
        }
        if config["fine_tune"]:
            tensors["tuned"] = torch.tensor(corpus[f"{stream_name(option)}-trained"])
            tensors["correction"] = lazy_zeros((1 + len(tensors["tuned"]), width), device)
            self._sparse["correction"] = deep(tensors["correction"], config["deep_rate"])
        self.model = Model(config, option, corpus, tensors)
        self._best: Tensors = {}
        self._changed = {
            name: torch.zeros(len(tensors[name]), dtype=torch.bool, device=device)
            for name in self._sparse
        }

    def step(self, rows: NDArray[Any]) -> bool:
        """Returns whether the loss was finite."""
        model = self.model
        model.rng = self._rng
        with torch.enable_grad():
            logits = model.logits(rows)
            total = loss(
                logits, torch.from_numpy(self._targets[rows]).to(logits), self._multi_label
            )
        model.rng = None
        if not math.isfinite(total.item()):
            return False
        leaves = [leaf for _, leaf in model.touched.values()]
        gradients = torch.autograd.grad(total, leaves + [model.tensors[k] for k in self._dense])
        for (name, (index, _)), gradient in zip(model.touched.items(), gradients, strict=False):
            self._sparse[name].step(gradient, index)
            self._changed[name][index] = True
        dense = torch.cat([gradient.flatten() for gradient in gradients[len(leaves) :]])
        self._dense_optimiser.step(dense.addcmul_(self._l2, self._flat, value=len(rows)))
        return True

    def remember(self) -> None:
        for name, tensor in self.model.tensors.items():
            if name not in self._sparse:
                self._best[name] = tensor.detach().clone()
                continue
            if name not in self._best:
                self._best[name] = lazy_zeros(tuple(tensor.shape), tensor.device)
            rows = self._changed[name].nonzero().flatten()
            self._best[name].index_copy_(0, rows, tensor.index_select(0, rows))
            self._changed[name].fill_(False)

    def go_back(self) -> None:
        """To the remembered weights, if any."""
        self.model.tensors = self._best or self.model.tensors
