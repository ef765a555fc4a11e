"""An executor runs the trials of one search. Those that use workers are in `nas_benchmarks`."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from nas_gym.outcome import ENDED_AT, RECOMPUTED, TIMES, Outcome, Trial

Done = Callable[[Outcome], None]
_Training = tuple[int, ...]  # See `Trial.training`.


class Executor(Protocol):
    """Runs `size` trials at once. Further ones wait their turn."""

    size: int

    def submit(self, trial: Trial, done: Done) -> None:
        """`done` is called with the outcome: at once if that is known, or else during a `wait`."""

    def wait(self) -> None:
        """Return when a trial has ended, or after a short while."""

    def cancel(self) -> None:
        """Drop the trials that have not ended, and end those that are paused in a worker."""


class Inline:
    """Runs trials in this process, one at a time."""

    size = 1

    def __init__(self, run: Callable[[Trial], Outcome]) -> None:
        self._run = run
        self._waiting: deque[tuple[Trial, Done]] = deque()

    def submit(self, trial: Trial, done: Done) -> None:
        if trial.epoch > 1:  # It goes first, while its model is still in memory.
            self._waiting.appendleft((trial, done))
        else:
            self._waiting.append((trial, done))

    def wait(self) -> None:
        if self._waiting:
            trial, done = self._waiting.popleft()
            done(self._run(trial))

    def cancel(self) -> None:
        self._waiting.clear()


class EpochByEpoch:
    """Hands on a trial one epoch at a time, so that each is kept and none is asked for twice."""

    def __init__(self, inner: Executor) -> None:
        self._inner = inner
        self.size = inner.size
        self._curves: dict[_Training, list[Outcome]] = {}  # The outcome up to each epoch.
        self._waiting: dict[_Training, list[tuple[Trial, Done]]] = {}
        self._due: deque[_Training] = deque()

    def submit(self, trial: Trial, done: Done) -> None:
        training = trial.training
        self._curves.setdefault(training, [])
        self._waiting.setdefault(training, []).append((trial, done))
        if len(self._waiting[training]) == 1:
            self._advance(training)

    def _add_epoch(self, training: _Training, outcome: Outcome) -> None:
        curve = self._curves[training]
        curve.append(_so_far(curve[-1] if curve else Outcome(cost=0), outcome))
        self._advance(training)

    def _advance(self, training: _Training) -> None:
        self._due.append(training)
        if len(self._due) == 1:  # Otherwise a call further up will come to it, with no recursion.
            while self._due:
                self._answer(self._due[0])
                self._due.popleft()

    def _answer(self, training: _Training) -> None:
        curve = self._curves[training]
        left = []
        for trial, done in self._waiting.pop(training):
            level = trial.level
            if level < len(curve):
                done(curve[level])
            elif curve and _is_over(curve[-1]):
                done(curve[-1])
            else:
                left.append((trial, done))
        if left:
            self._waiting[training] = left
            trial, _ = left[0]
            choices = trial.fidelity.at(trial.architecture, len(curve)).tolist()
            epoch = trial._replace(choices=choices, epoch=len(curve) + 1)
            self._inner.submit(epoch, partial(self._add_epoch, training))

    def wait(self) -> None:
        self._inner.wait()

    def cancel(self) -> None:
        self._inner.cancel()
        self._waiting.clear()
        self._due.clear()


def _is_over(outcome: Outcome) -> bool:
    """Say whether the training came to no result for this epoch, and so will to no later one."""
    return bool(outcome.fault) or ENDED_AT in outcome.details


def _so_far(before: Outcome, epoch: Outcome) -> Outcome:
    """Return the outcome of a training up to this epoch. A metric that it omits is as before."""
    metrics = before.metrics | epoch.metrics
    if "curve" in epoch.details:  # A run folder has it summed already.
        return replace(epoch, metrics=metrics)
    details = dict(epoch.details)
    for key in TIMES:
        details[key] = before.details.get(key, 0) + epoch.details.get(key, 0)
    if again := before.details.get(RECOMPUTED, 0) + epoch.details.get(RECOMPUTED, 0):
        details[RECOMPUTED] = again
    details["curve"] = list(before.details.get("curve", ()))
    if not _is_over(epoch):
        details["curve"].append(epoch.score)
    # A trainer reports its total cost. An epoch that raised or was killed has only its own.
    reported = not epoch.fault or epoch.fidelity is not None or epoch.cost > before.cost
    cost = max(before.cost, epoch.cost) if reported else before.cost + epoch.cost
    return replace(epoch, cost=cost, details=details, metrics=metrics)
