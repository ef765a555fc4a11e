"""An executor runs the trials of one search. Those that use workers are in `nas_benchmarks`."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from nas_gym.outcome import Outcome, Trial

Done = Callable[[Outcome], None]


class Executor(Protocol):
    def submit(self, trial: Trial, done: Done) -> None:
        """`done` is called with the outcome: at once if that is known, or else during a `wait`."""

    def wait(self) -> None:
        """Returns when a trial has ended, or after a short while."""

    def cancel(self) -> None:
        """Drop the trials that have not ended."""


class Inline:
    """In this process, one trial at a time."""

    def __init__(self, run: Callable[[Trial], Outcome]) -> None:
        self._run = run
        self._waiting: deque[tuple[Trial, Done]] = deque()

    def submit(self, trial: Trial, done: Done) -> None:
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
        self._curves: dict[tuple[int, ...], list[Outcome]] = {}  # By seed and architecture.
        self._waiting: dict[tuple[int, ...], list[tuple[Trial, Done]]] = {}
        self._due: deque[tuple[int, ...]] = deque()

    def submit(self, trial: Trial, done: Done) -> None:
        self._waiting.setdefault(key := (trial.seed, *trial.choices[:-1]), []).append((trial, done))
        if len(self._waiting[key]) == 1:
            self._advance(key)

    def _advance(self, key: tuple[int, ...], outcome: Outcome | None = None) -> None:
        self._curves.setdefault(key, []).extend([outcome] if outcome else [])
        self._due.append(key)
        if len(self._due) == 1:  # Otherwise a call further up will come to it, with no recursion.
            while self._due:
                self._answer(self._due[0])
                self._due.popleft()

    def _answer(self, key: tuple[int, ...]) -> None:
        curve, left = self._curves[key], []
        for trial, done in self._waiting.pop(key):
            if trial.choices[-1] < len(curve) or (curve and curve[-1].fault):
                done(_summed(curve[: trial.choices[-1] + 1]))
            else:
                left.append((trial, done))
        if left:
            self._waiting[key], trial = left, left[0][0]
            epoch = trial._replace(choices=[*trial.choices[:-1], len(curve)])
            self._inner.submit(epoch, partial(self._advance, key))

    def wait(self) -> None:
        self._inner.wait()

    def cancel(self) -> None:
        self._inner.cancel()
        self._waiting.clear()
        self._due.clear()


def _summed(curve: list[Outcome]) -> Outcome:
    """The last epoch's outcome, with the times and scores of all."""
    last, times = curve[-1], ("wall_time", "cpu_time")
    details = {key: sum(epoch.details.get(key, 0) for epoch in curve) for key in times}
    details["curve"] = [epoch.score for epoch in curve if not epoch.fault]
    cost = max(epoch.cost for epoch in curve)
    return replace(last, cost=cost, details=last.details | details)
