"""The trials of a trained task: their seeds, running them here, and what failures do."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nas_gym.errors import TrialError, warn
from nas_gym.goals import Goal
from nas_gym.kernels.jit import clock_stopped
from nas_gym.outcome import Outcome, Trial
from nas_gym.task import TrainedTask
from nas_gym.trials.results import NOT_KEPT, REFUSED

# Failures in a row that end a search: before any success, and after one.
FIRST_FAILURES = 10
LATER_FAILURES = 50
_log = logging.getLogger(__name__)


def trial_seed(search_seed: int, key: int) -> int:
    """An architecture has the same seed whenever, and on whichever worker, the search tries it."""
    return int(np.random.SeedSequence([search_seed, key]).generate_state(1)[0] >> 1)


def prepare(task: TrainedTask, trial: Trial) -> None:
    if not task.ready(trial.choices):
        with clock_stopped():
            task.prepare(trial.choices)


def train(task: TrainedTask, trial: Trial) -> Outcome:
    """Run a trial in this process. Nothing can kill it here, so a late one fails when it ends."""
    if task.paused and not trial.carries_on(task.paused):
        task.release()
    prepare(task, trial)
    outcome = task.attempt(trial)
    allowed = (task.time_limit or math.inf) * outcome.computed
    if outcome.details["wall_time"] > allowed and not outcome.fault:
        outcome = replace(outcome, score=math.nan, model=None, fault=timed_out(allowed))
    if trial.stop:
        show_failure(task, trial, outcome)
        return outcome
    return task.completed(trial, outcome)


def timed_out(seconds: float) -> str:
    return f"timed out after {seconds:g} s"


def show_failure(task: TrainedTask, trial: Trial, outcome: Outcome) -> None:
    """Log the fault, if there is one, of a trial that no study follows any more, or ever did."""
    if outcome.fault:
        values = task.space.values_of(trial.choices).items()
        named = ", ".join(f"{name}={value}" for name, value in values if value is not None)
        when = " as it was stopped" if trial.stop else ""
        _log.warning(f"The trial with {named} failed{when}: {outcome.fault}")


class Failures:
    """Ends a search whose trials keep failing, or whose first shows a mistake in the objective."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._streak = 0
        self._succeeded = False
        self._not_kept: set[str] = set()

    def note(self, outcome: Outcome, give_up: bool = True) -> None:
        """Count a trial. Without `give_up`, as in a replay, only a refusal is raised."""
        if outcome.details.get(REFUSED):
            raise trial_error("", outcome.notes())
        if give_up and (lost := set(outcome.details.get(NOT_KEPT, ())) - self._not_kept):
            self._not_kept |= lost
            warn(
                f"The result's {', '.join(sorted(lost))} cannot be kept: a record holds what JSON "
                "can, under names that are not its own. Save anything else in trial.folder."
            )
        if not outcome.fault:
            if give_up and not self._succeeded:
                metrics = outcome.measured(self._goal.names).metrics
                self._goal.check(metrics, ". Return None for one that a trial lacks")
            self._streak = 0
            self._succeeded = True
        elif give_up:
            self._streak += 1
            if outcome.details.get("mistake") and not self._succeeded:
                raise trial_error("", outcome.notes())
            if self._streak >= (LATER_FAILURES if self._succeeded else FIRST_FAILURES):
                lead = f"{self._streak} trials in a row failed. The last: "
                raise trial_error(lead, outcome.notes())


def trial_error(lead: str, notes: Mapping[str, Any]) -> TrialError:
    error = TrialError(lead + notes["fault"])
    if "traceback" in notes:
        error.add_note(f"In the trial:\n{notes['traceback']}")
    return error
