"""The trials of earlier runs, as results that a new search begins with.

An old score belongs to the old value. So a range takes the old values into its grid, and a trial
whose values the new space cannot give is left out.
"""

import itertools
import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.runs.evaluations import PAST_COST, evaluations_in
from nas_gym import ArgumentError
from nas_gym.episodes.setup import Setup, set_up
from nas_gym.known import Known
from nas_gym.outcome import Outcome
from nas_gym.protocol import task_keys, task_protocol
from nas_gym.ranges import Ordered
from nas_gym.search.record import Record
from nas_gym.space import INVALID, Space
from nas_gym.stored_values import storable
from nas_gym.task import LookupTask, Task
from nas_gym.trial_folders import FOLDER
from nas_gym.trials.objective_task import ObjectiveTask

MAX_TRIALS = 20_000
_log = logging.getLogger(__name__)


class PastTrial(NamedTuple):
    choices: list[int]
    outcome: Outcome


class _OldTrial(NamedTuple):
    values: dict[str, Any]  # As JSON holds them.
    outcome: Outcome


def of_benchmark(records: Sequence[Record], benchmark: str) -> list[Record]:
    """Return the records that a benchmark builds on. In a suite, they must have its name."""
    found = [record for record in records if record.benchmark == benchmark or not benchmark]
    names = {record.benchmark for record in found}
    if len(names) != 1:
        cause = "is of several benchmarks" if names else f"has no benchmark called {benchmark}"
        raise ArgumentError(f"past {cause}")
    return found


def built_on(
    arguments: Mapping[str, Any], records: Sequence[Record]
) -> tuple[Task, list[PastTrial]]:
    """Return an environment's task with the old values in its ranges, and the trials that fit."""
    task = arguments["task"]
    for record in records:
        _refuse_another_task(task, record)
    trials = [
        _OldTrial(record.values_of(each.choices), each.outcome)
        for record in records
        for each in evaluations_in(record)
    ]
    if len(trials) > MAX_TRIALS:
        raise ArgumentError(f"past has {len(trials):,} trials, and the most is {MAX_TRIALS:,}")
    widest = _including(task, trials)
    resuming = not any(record.proposals for record in records)  # Then they are the run's own copy.
    if resuming:
        indices = _Indices(widest.space)
        for values, outcome in trials:
            widest.remember(indices.of(values), outcome)
    setup = set_up(**{**arguments, "task": widest})
    fitting, causes = _sorted_out(setup.space, trials)
    if not resuming:
        kept = _with_a_winner_that_has_its_files(setup, fitting)
        causes += Counter({"could win, but their folders are gone": len(fitting) - len(kept)})
        fitting = kept
    listed = "; ".join(f"{count:,} {cause}" for cause, count in causes.items())
    if causes:
        _log.warning(f"past: {causes.total():,} of {len(trials):,} trials are left out: {listed}.")
    # Only what is kept enters the grid, so that a resumed run has the same one.
    task = _including(task, fitting)
    indices = _Indices(task.space)
    known = Known(task, setup.known.names)
    past = []
    for values, outcome in fitting:
        choices = indices.of(values)
        metrics = outcome.metrics | dict(zip(known.names, known(choices).tolist(), strict=True))
        details = outcome.details | {PAST_COST: outcome.cost}
        past.append(PastTrial(choices, replace(outcome, metrics=metrics, details=details)))
    return task, past


def _refuse_another_task(task: Task, record: Record) -> None:
    if not isinstance(task, ObjectiveTask | LookupTask):
        raise ArgumentError("past is for an Objective or a table, and not for a task with models")
    if bool(record.about.fidelity) != bool(task.space.fidelity):
        raise ArgumentError("of past and this search, only one has epochs")
    if set(record.about.choices) != set(task.space.names):
        raise ArgumentError(
            f"past has the choices {', '.join(record.about.choices):.300}, and this search has "
            f"{', '.join(task.space.names):.300}"
        )
    if record.goal.minimise != task.minimise:
        raise ArgumentError("of past and this search, only one minimises its score")
    protocol = task_protocol(task)
    if isinstance(task, LookupTask):
        for key in task_keys(task):
            if json.dumps(protocol[key]) != json.dumps(record.protocol.get(key)):
                raise ArgumentError(f"past is of another benchmark: its {key} differs")


def _including(task: Task, trials: Sequence[_OldTrial]) -> Task:
    if not isinstance(task, ObjectiveTask):
        return task
    return task.including({k: [each.values[k] for each in trials] for k in task.space.names})


def _sorted_out(space: Space, trials: Sequence[_OldTrial]) -> tuple[list[_OldTrial], Counter[str]]:
    """Return the trials that fit the space, and count why the others do not."""
    indices = _Indices(space)
    fitting: dict[int, _OldTrial] = {}
    causes: Counter[str] = Counter()
    for trial in trials:
        try:
            key = space.keys(np.array([indices.of(trial.values)])).item()
        except LookupError as cause:
            causes[str(cause)] += 1
            continue
        if key == INVALID:
            causes["are not allowed"] += 1
        elif key not in fitting or (fitting[key].outcome.fault and not trial.outcome.fault):
            fitting[key] = trial
        else:
            causes["repeat another"] += 1
    return list(fitting.values()), causes


def _with_a_winner_that_has_its_files(setup: Setup, trials: list[_OldTrial]) -> list[_OldTrial]:
    """Leave out the trials that lost their folders and beat all others, so they may run again.

    If no folder is left at all, the files are not wanted, and every trial counts without its own.
    """
    folders = [trial.outcome.details.get(FOLDER) for trial in trials]
    lost = [folder is not None and not Path(folder).exists() for folder in folders]
    if not any(lost):
        return trials
    left_out: set[int] = set()
    if sum(lost) < sum(map(bool, folders)):
        left_out = set(itertools.takewhile(lost.__getitem__, _ranking(setup, trials)))
    kept = []
    for index, (values, outcome) in enumerate(trials):
        details = {k: v for k, v in outcome.details.items() if k != FOLDER or not lost[index]}
        if index not in left_out:
            kept.append(_OldTrial(values, replace(outcome, details=details)))
    return kept


def _ranking(setup: Setup, trials: Sequence[_OldTrial]) -> list[int]:
    """Return the indices of the trials that can win the new search, the best first."""
    goal = setup.goal
    indices = _Indices(setup.space)
    choices = np.array([indices.of(trial.values) for trial in trials])
    score = np.array([trial.outcome.score for trial in trials])
    metrics = []
    for (_, outcome), known in zip(trials, setup.known(choices).tolist(), strict=True):
        updated = outcome.metrics | dict(zip(setup.known.names, known, strict=True))
        metrics.append(replace(outcome, metrics=updated).measures(goal.names))
    can_win = np.isfinite(score) & goal.feasible(np.array(metrics))
    ranking: list[int] = goal.ranking(goal.tiers(can_win, choices), score).tolist()
    return ranking


class _Indices:
    """Finds stored values in a space, exactly."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._indices = {
            name: {self._text(name, v): k for k, v in reversed(list(enumerate(storable(values))))}
            for name, values in zip(space.names, space.values, strict=True)
        }

    def _text(self, name: str, value: Any) -> str:
        """In a range, 1 and 1.0 are one value."""
        in_range = isinstance(self._space.choices[name], Ordered) and type(value) is int
        return json.dumps(float(value) if in_range else value)

    def of(self, values: Mapping[str, Any]) -> list[int]:
        """Return the indices of the values, or raise a LookupError with the cause."""
        found = [known.get(self._text(name, values[name])) for name, known in self._indices.items()]
        choices = [index or 0 for index in found]
        inactive = self._space.inactive(choices)
        for name, index, is_inactive in zip(self._indices, found, inactive, strict=True):
            if is_inactive and values[name] is not None:
                raise LookupError(f"have a {name}, which is now inactive there")
            if index is None and not is_inactive:
                raise LookupError(f"have a {name} that this space lacks")
        return choices
