"""A trial of an architecture that is really trained, and how it ended."""

import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import CalledProcessError, TimeoutExpired
from types import FrameType
from typing import Any, NamedTuple

from nas_gym.levels import Fidelity
from nas_gym.trial_folders import FOLDER, Files, stand_in

SEED = "trial_seed"  # The key of a trial's seed in its details.
ENDED_AT = "ended_at"  # In the details of a training that ended early, its last epoch.
RECOMPUTED = "recomputed"  # In the details of a training, how many epochs it has trained again.
TEST_REPORT = "test_report"  # The one detail that fits no column of a frame.
TIMES = ("wall_time", "cpu_time")  # In seconds. Every trial's details have them.


class Trial(NamedTuple):
    """What a trainer is asked to train.

    Attributes:
        choices: The index of each value in its list.
        seed: The seed for its training.
        beat: The weights are wanted back only if the score is above this.
        epoch: If a training is handed on one epoch at a time, that epoch's number, from 1.
        folder: Where its files go, if the task `uses_folders`.
        files: On a machine that cannot see that folder, the files to start with.
        stop: Whether this training, which is paused, is to be ended. Only a task that `pauses` is
            asked that.
        fidelity: That of the task's space.
        paid: The epochs of this training that the search has a result for, as from a past run.
    """

    choices: list[int]
    seed: int
    beat: float = -math.inf
    epoch: int = 0
    folder: str = ""
    files: Files | None = None
    stop: bool = False
    fidelity: Fidelity = Fidelity()
    paid: int = 0

    @property
    def architecture(self) -> list[int]:
        """The choices, without the one that says how long to train."""
        architecture: list[int] = self.fidelity.architectures(self.choices).tolist()
        return architecture

    @property
    def level(self) -> int:
        """The index of how long to train."""
        return int(self.fidelity.level(self.choices))

    @property
    def training(self) -> tuple[int, ...]:
        """The seed and the architecture, which all the levels of one training share."""
        return (self.seed, *self.architecture)

    def carries_on(self, paused: "Trial") -> bool:
        """Say whether this is the same training as that one, and at least as long."""
        is_same = self.folder == paused.folder and self.training == paused.training
        return is_same and self.level >= paused.level


@dataclass(frozen=True)
class Outcome:
    """How a trial ended.

    Attributes:
        score: The validation score, or NaN if the trial failed.
        cost: What it used up, in the task's unit.
        test: The test score, or NaN.
        fault: Why it failed, if it did.
        details: Further notes that the record keeps.
        model: The weights, if they were wanted.
        metrics: Further measures by name. NaN is a missing one.
        fidelity: How long it trained, if that was a choice.
        files: The changes to the trial's `files`.
        computed: The epochs that were run for this outcome. Each has the whole time limit.
    """

    score: float = math.nan
    cost: float = 1.0
    test: float = math.nan
    fault: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    model: bytes | None = field(default=None, repr=False)
    metrics: dict[str, float] = field(default_factory=dict)
    fidelity: float | None = None
    files: Files | None = field(default=None, repr=False)
    computed: int = 1

    def reached(self, asked: list[int], fidelity: Fidelity) -> list[int]:
        """Return the choices that were asked for, with the level that the trial came to."""
        if ENDED_AT not in self.details:
            return asked
        level = self.details[ENDED_AT] - 1
        choices: list[int] = fidelity.at(fidelity.architectures(asked), level).tolist()
        return choices

    def notes(self) -> dict[str, Any]:
        """Return what a record keeps of a trial, besides its scores and metrics."""
        return {"fault": self.fault, **self.details}

    def measured(self, names: Collection[str]) -> "Outcome":
        """Return the outcome with its cost and times among its metrics, if those are named."""
        if self.fault:
            return self
        own = {key: self.details[key] for key in TIMES if key in self.details} | {"cost": self.cost}
        named = {name: value for name, value in own.items() if name in names}
        return replace(self, metrics=named | self.metrics) if named else self

    def measures(self, names: Collection[str]) -> list[float]:
        """Return the value of each of those metrics, or NaN if it is missing."""
        metrics = self.measured(names).metrics
        return [metrics.get(name, math.nan) for name in names]


@dataclass(frozen=True)
class Attempt:
    """A trainer whose errors become failed outcomes, and whose trials are timed."""

    trainer: Callable[[Trial], Outcome]

    def __call__(self, trial: Trial) -> Outcome:
        if trial.files is None:
            outcome = self._timed(trial)
            used = bool(trial.folder) and Path(trial.folder).exists()
        else:
            keep = trial.epoch > 0 and not trial.stop
            with stand_in(trial.folder, trial.files, keep) as (here, changes):
                outcome = self._timed(trial._replace(folder=str(here)))
                used = here.exists()
            outcome = replace(outcome, files=changes)
        details = outcome.details | {SEED: trial.seed}
        if used:
            details[FOLDER] = trial.folder
        return replace(outcome, details=details)

    def _timed(self, trial: Trial) -> Outcome:
        wall = time.perf_counter()
        cpu = time.process_time()
        process = os.getpid()
        try:
            outcome = self.trainer(trial)
        except (Exception, SystemExit) as error:
            end_if_forked(process, error)
            outcome = failure(error)
        end_if_forked(process, SystemExit())
        if outcome.fault or not math.isfinite(outcome.score):  # Each implies the other.
            fault = outcome.fault or f"the trial scored {outcome.score}, not a finite number"
            outcome = replace(outcome, score=math.nan, fault=fault, model=None)
        times = {"wall_time": time.perf_counter() - wall, "cpu_time": time.process_time() - cpu}
        return replace(outcome, details=outcome.details | times)


def failure(error: BaseException) -> Outcome:
    """Return the outcome of a trial that raised. It names the last line outside Python itself."""
    frames = list(traceback.walk_tb(error.__traceback__))
    outside = [(frame, line) for frame, line in frames if not _is_pythons_own(frame)]
    frame, line = (outside or frames)[-1]
    cause = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    if str(error):
        cause += f": {' '.join(str(error).split())[:500]}"
    text = "".join(traceback.format_exception(error))
    if isinstance(error, CalledProcessError | TimeoutExpired) and error.stderr:
        printed = os.fsdecode(error.stderr)
        cause += f" Its standard error ends: {' '.join(printed.split())[-300:]}"
        text += f"Its standard error:\n{printed[-4000:]}"
    fault = f"{cause} ({frame.f_code.co_filename}, line {line})"
    return Outcome(fault=fault, details={"traceback": text[-8000:]})


def _is_pythons_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names


def end_if_forked(process: int, error: BaseException) -> None:
    """A child that the trial forked must end here, or it would carry on as a second search."""
    if os.getpid() != process:
        code = error.code if isinstance(error, SystemExit) else 1
        if not isinstance(error, SystemExit):
            traceback.print_exception(error)
        sys.stderr.flush()
        os._exit(code if isinstance(code, int) else int(code is not None))
