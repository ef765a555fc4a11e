"""A trial of an architecture that is really trained, and how it ended."""

import math
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from nas_gym.trial_folders import FOLDER, Files, stand_in

SEED = "trial_seed"  # The key of a trial's seed in its details.
ENDED_AT = "ended_at"  # In the details of a training that ended early, its last epoch.
TEST_REPORT = "test_report"  # The one detail that fits no column of a frame.
TIMES = ("wall_time", "cpu_time")  # In seconds. Every trial's details have them.


class Trial(NamedTuple):
    """What a trainer is asked to train.

    Attributes:
        choices: The place of each value in its list.
        seed: The seed for its training.
        beat: The weights are wanted back only if the score is above this.
        epoch: If a training is handed on one epoch at a time, that epoch's number, from 1.
        folder: The place for its files, if the task `uses_folders`.
        files: On a machine that cannot see that folder, the files to start with.
        stop: Whether this training, which is paused, is to be ended. Only a task that `pauses` is
            asked that.
    """

    choices: list[int]
    seed: int
    beat: float = -math.inf
    epoch: int = 0
    folder: str = ""
    files: Files | None = None
    stop: bool = False

    def carries_on(self, paused: "Trial") -> bool:
        """Say whether this is the same training as that one, and at least as long."""
        same = (self.folder, self.seed) == (paused.folder, paused.seed)
        same_architecture = self.choices[:-1] == paused.choices[:-1]
        return same and same_architecture and self.choices[-1] >= paused.choices[-1]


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

    def reached(self, asked: Sequence[int]) -> list[int]:
        """Return the choices that were asked for, with the fidelity that the trial came to."""
        if ENDED_AT not in self.details:
            return list(asked)
        return [*asked[:-1], self.details[ENDED_AT] - 1]

    def notes(self) -> dict[str, Any]:
        """What a record keeps of a trial, besides its scores and metrics."""
        return {"fault": self.fault, **self.details}

    def measured(self, names: Collection[str]) -> "Outcome":
        """Return the outcome with its cost and times among its metrics, if those are named."""
        if self.fault:
            return self
        own = {key: self.details[key] for key in TIMES if key in self.details} | {"cost": self.cost}
        named = {name: value for name, value in own.items() if name in names}
        return replace(self, metrics=named | self.metrics) if named else self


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
        details = outcome.details | {SEED: trial.seed} | ({FOLDER: trial.folder} if used else {})
        return replace(outcome, details=details)

    def _timed(self, trial: Trial) -> Outcome:
        wall, cpu, process = time.perf_counter(), time.process_time(), os.getpid()
        try:
            outcome = self.trainer(trial)
        except (Exception, SystemExit) as error:
            end_if_forked(process, error)
            outcome = failure(error)
        end_if_forked(process, SystemExit())
        if outcome.fault or not math.isfinite(outcome.score):  # Each implies the other.
            fault = outcome.fault or f"the trial scored {outcome.score}, not a finite number"
            outcome = replace(outcome, score=math.nan, fault=fault, model=None)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        return replace(outcome, details={**outcome.details, "wall_time": wall, "cpu_time": cpu})


def failure(error: BaseException) -> Outcome:
    """Return the outcome of a trial that raised. It names the last line outside Python itself."""
    walk = traceback.walk_tb(error.__traceback__)
    modules = [
        (frame.f_globals.get("__name__", "").partition(".")[0], frame, n) for frame, n in walk
    ]
    ours = [each for each in modules if each[0] not in sys.stdlib_module_names]
    _, frame, line = (ours or modules)[-1]
    cause = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    cause += f": {' '.join(str(error).split())[:500]}" if str(error) else ""
    text = "".join(traceback.format_exception(error))
    if (
        isinstance(error, subprocess.CalledProcessError | subprocess.TimeoutExpired)
        and error.stderr
    ):
        printed = os.fsdecode(error.stderr)
        cause += f" Its standard error ends: {' '.join(printed.split())[-300:]}"
        text += f"Its standard error:\n{printed[-4000:]}"
    fault = f"{cause} ({frame.f_code.co_filename}, line {line})"
    return Outcome(fault=fault, details={"traceback": text[-8000:]})


def end_if_forked(process: int, error: BaseException) -> None:
    """A child that the trial forked must end here, or it would carry on as a second search."""
    if os.getpid() != process:
        code = error.code if isinstance(error, SystemExit) else 1
        if not isinstance(error, SystemExit):
            traceback.print_exception(error)
        sys.stderr.flush()
        os._exit(code if isinstance(code, int) else int(code is not None))
