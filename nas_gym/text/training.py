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

from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome, Trial
from nas_gym.text.auc import accuracy, roc_auc
from nas_gym.text.corpus import Corpus
from nas_gym.text.features import pooled_name, stream_name
from nas_gym.text.model import (
    SPARSE,
    Model,
    Tensors,
    best_device,
    calibration,
    initial_values,
    loss_gradient,
    placed,
    small_steps,
)
from nas_gym.text.optimisers import FTRL, Adagrad, LazyAdam, Optimiser
from nas_gym.text.space import active_values
from nas_gym.text.splitting import TEST, TRAIN, VALIDATION

ADAGRAD_BATCH = 128
PROGRESS = 0.1  # The share of the remaining error, 1 - ROC-AUC, that progress must remove.
CHECKED_ROWS = 4000  # Of the validation rows, at most, in a check. The reward uses them all.
_FIRST = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Trainer:
    """Called with a trial, here or in a worker."""

    corpus: Corpus
    multi_label: bool
    sample_scale: float
    early_stopping: bool
    time_limit: float
    stopping_checks: int  # Checks in a row without progress, after which training stops.

    def _rows(self, part: int) -> Array:
        return np.flatnonzero(self.corpus["parts"] == part)

    @small_steps()
    def __call__(self, trial: Trial) -> Outcome:
        deadline = time.perf_counter() + self.time_limit
        rng = np.random.default_rng(trial.seed)
        config = active_values(trial.choices)
        training = self._rows(TRAIN)
        learner = _Learner(self.corpus, trial.choices, self.multi_label, rng)
        size = _batch_size(config)
        total = max(1.0, config["samples"] * self.sample_scale)
        steps = math.ceil(total / size)
        # A longer allowance is also more patient, or early stopping would leave it no effect.
        interval = math.ceil(math.sqrt(total * len(training)) / 16 / size)
        checked = self._checked_rows()
        best = mark = -1.0
        waited = step = 0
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
                waited += 1
                if 1 - score < (1 - PROGRESS) * (1 - mark):
                    mark = score
                    waited = 0
                if waited == self.stopping_checks:
                    break

        model = learner.best_model()
        del learner  # The optimisers hold several times the model's memory.
        targets = self.corpus["targets"][checked]
        model.rescale(*calibration(model.answers(checked), targets, self.multi_label))
        score, right = self._measure(model, self._rows(VALIDATION))
        if math.isnan(score):
            return Outcome(fault="diverged", cost=step * size)
        weights = _saved(model.tensors) if score > trial.beat else None
        return Outcome(score, step * size, details={"accuracy": right}, model=weights)

    def _checked_rows(self) -> Array:
        """Evenly spaced, with the first row of every class."""
        rows = self._rows(VALIDATION)
        firsts = rows[self.corpus["targets"][rows].argmax(0)]
        return np.union1d(rows[:: math.ceil(len(rows) / CHECKED_ROWS)], firsts)

    def _measure(self, model: Model, rows: Array) -> tuple[float, float]:
        scores = model.probabilities(rows, self.multi_label)
        targets = self.corpus["targets"][rows]
        if not np.isfinite(scores).all():
            return math.nan, math.nan
        return roc_auc(targets, scores), accuracy(targets, scores)

    @small_steps()
    def test(self, choices: list[int], weights: bytes) -> NDArray[np.float64]:
        """Return the probabilities of the test rows, by the very weights that a trial returned."""
        tensors = placed(safetensors.torch.load(weights))
        model = Model(active_values(choices), self.corpus.options[choices[0]], self.corpus, tensors)
        return model.probabilities(self._rows(TEST), self.multi_label)


def _saved(tensors: Tensors) -> bytes:
    """Safetensors refuses the dense tensors while they are views of one vector."""
    own = {k: v if k in SPARSE else v.detach().cpu().clone() for k, v in tensors.items()}
    return safetensors.torch.save(own)


def _batch_size(config: dict[str, Any]) -> int:
    return int(config.get("adam_batch", ADAGRAD_BATCH))


def _batches(rows: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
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
        config = active_values(choices)
        option = corpus.options[choices[0]]
        device = best_device()
        self._targets = corpus["targets"]
        self._multi_label = multi_label
        self._rng = rng
        classes = self._targets.shape[1]
        width = corpus[option.table].shape[1]
        pooled = corpus[pooled_name(option)].shape[1]
        initial = dict(initial_values(config, pooled, width, classes, rng))
        counts = self._targets.sum(0, where=corpus["parts"][:, None] == TRAIN) + 0.5
        training_rows = np.count_nonzero(corpus["parts"] == TRAIN)
        rest = training_rows + 1 - counts if multi_label else counts.mean()
        initial["output.bias"] = np.log(counts / rest)
        tensors = {
            k: torch.tensor(v, dtype=torch.float32, device=device) for k, v in initial.items()
        }

        # The trained dense tensors are views of one vector, which takes a single update per step.
        dense = [name for name in tensors if not name.endswith((".mean", ".variance"))]
        flat = torch.cat([tensors[name].flatten() for name in dense])
        sizes = [tensors[name].numel() for name in dense]
        kernels = np.repeat([name.endswith(".kernel") for name in dense], sizes)
        self._l2 = config["deep_l2"] * _batch_size(config) * torch.tensor(kernels, device=device)
        self._flat = flat
        self._gradient = self._l2 * flat
        views = zip(dense, flat.split(sizes), self._gradient.split(sizes), strict=True)
        for name, view, gradient in views:
            tensors[name] = view.view(tensors[name].shape).detach().requires_grad_()
            tensors[name].grad = gradient.view(tensors[name].shape)

        self._host = flat.cpu()[None]  # Without a GPU, the same memory.
        deep = Adagrad if config["optimizer"] == "adagrad" else LazyAdam
        self._dense_optimiser = deep(self._host.numpy(), config["deep_rate"])
        tables = {"wide": np.zeros((len(corpus["rarity"]), classes), np.float32)}
        self._sparse: dict[str, Optimiser] = {
            "wide": FTRL(tables["wide"], config["wide_rate"], config["wide_l1"])
        }
        if config["fine_tune"]:
            tensors["tuned"] = torch.tensor(corpus[f"{stream_name(option)}-trained"])
            tables["correction"] = np.zeros((1 + len(tensors["tuned"]), width), np.float32)
            self._sparse["correction"] = deep(tables["correction"], config["deep_rate"])
        tensors |= {name: torch.from_numpy(table) for name, table in tables.items()}
        self.model = Model(config, option, corpus, tensors)
        self._best: Tensors = {}
        self._changed = {name: np.zeros(len(table), np.bool_) for name, table in tables.items()}

    def step(self, rows: Array) -> bool:
        """Return whether the logits were finite."""
        model = self.model
        model.rng = self._rng
        with torch.enable_grad():
            logits = model.logits(rows)
        model.rng = None
        targets = torch.from_numpy(self._targets[rows]).to(logits)
        if not math.isfinite(logits.detach().sum().item()):
            return False
        given = loss_gradient(logits.detach(), targets, self._multi_label)
        for name, (gradient, touched) in model.backward(logits, given).items():
            self._sparse[name].step(gradient, touched)
            self._changed[name][touched] = True
        self._dense_optimiser.step(self._gradient.cpu().numpy()[None], _FIRST)
        self._flat.copy_(self._host[0])
        torch.mul(self._l2, self._flat, out=self._gradient)  # The next backward pass adds to it.
        return True

    def remember(self) -> None:
        for name, tensor in self.model.tensors.items():
            if name not in self._sparse:
                self._best[name] = tensor.detach().clone()
                continue
            if name not in self._best:
                self._best[name] = torch.from_numpy(np.zeros(tensor.shape, np.float32))
            changed = self._changed[name]
            np.copyto(self._best[name].numpy(), tensor.numpy(), where=changed[:, None])
            changed[:] = False

    def best_model(self) -> Model:
        """With the remembered weights, if any."""
        self.model.tensors = self._best or self.model.tensors
        return self.model
