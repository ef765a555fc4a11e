"""The trials of earlier runs, as results that a new search begins with.

A result is taken over only if the new search could use it as one of its own. Any other is left
out, so that its architecture can run again.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.runs.evaluations import PAST_COST, evaluations_in
from nas_benchmarks.study.past_trials import averaged, has_lost_its_files, trials_in
from nas_benchmarks.study.past_values import Indices, Misfit, Values, including, translated
from nas_gym import ArgumentError
from nas_gym.episodes.setup import Setup, set_up
from nas_gym.goals import NO_TIER, Floats
from nas_gym.kernels.jit import Array
from nas_gym.known import Known
from nas_gym.outcome import ENDED_AT, Outcome
from nas_gym.protocol import SCORED_WITH, task_keys, task_protocol
from nas_gym.search.record import Record
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask, Task
from nas_gym.trial_folders import FOLDER
from nas_gym.trials.objective_task import ObjectiveTask

MAX_TRIALS = 20_000
CARRIED_ON = 3  # Of a past whose trainings were shorter, the best that are trained in full.
# The keys of an objective's protocol under which its scores mean something else.
_KINDS_OF_SCORE = {SCORED_WITH: "a training each", "cell": "none", "repeats": 1}
_log = logging.getLogger(__name__)


class PastTrial(NamedTuple):
    choices: list[int]
    outcome: Outcome


class Past(NamedTuple):
    """What a search begins with."""

    task: Task  # With the old values in its ranges.
    trials: list[PastTrial]
    first: list[list[int]]  # The past's best, if they must be trained again.


class _OldTrial(NamedTuple):
    values: Values
    outcome: Outcome
    of_a_short_run: bool = False  # Whether no trial of its run was as long as the new search's.


def of_benchmark(records: Sequence[Record], benchmark: str) -> list[Record]:
    """Return the records that a benchmark builds on. In a suite, they must have its name."""
    found = [record for record in records if record.benchmark == benchmark or not benchmark]
    names = {record.benchmark for record in found}
    if not names:
        raise ArgumentError(f"past has no benchmark called {benchmark}")
    if len(names) > 1:
        raise ArgumentError(
            f"past is of several benchmarks: {'; '.join(sorted(names)):.300}. Give the runs of "
            "one. A run that built on another has its trials too"
        )
    return found


def as_stored(arguments: Mapping[str, Any], blank: Record, began_in_format: int) -> Past:
    """Return the past of a run that is resumed, from the run's own copy."""
    task = arguments["task"]
    _refuse_another_task(task, blank)
    if set(blank.about.choices) != set(task.space.names):
        raise ArgumentError(
            f"the run has the choices {', '.join(blank.about.choices):.300}. To build on its "
            "trials, search into a new folder with --past, or past=[DIR]"
        )
    trials = []
    for each in evaluations_in(blank):
        trial = _OldTrial(blank.values_of(each.choices), each.outcome)
        trials.append(_as_asked(task.space, trial) if began_in_format >= 4 else trial)
    task = including(task, [trial.values for trial in trials])
    indices = Indices(task.space)
    for trial in trials:
        task.remember(indices.of(trial.values), trial.outcome)
    return _past(task, set_up(**{**arguments, "task": task}), trials, [])


class OldTrials:
    """The trials of earlier runs, in the terms of a new task. See `translated` for the arguments.

    Attributes:
        edits: Changes to the space that may have changed scores.
    """

    def __init__(
        self,
        task: Task,
        records: Sequence[Record],
        past_values: Mapping[str, Any],
        defaults: Mapping[str, Any],
        advice: str,
    ) -> None:
        for record in records:
            _refuse_another_task(task, record)
        found = [(record, each) for record in records for each in trials_in(record)]
        if len(found) > MAX_TRIALS:
            raise ArgumentError(f"past has {len(found):,} trials, and the most is {MAX_TRIALS:,}")
        old = [(record.about, each.choices) for record, each in found]
        new, self.edits = translated(task, old, past_values, defaults, advice)
        self._task = task
        self._count = len(found)
        self._keeps_files = any(FOLDER in each.outcome.details for _, each in found)
        self._causes: Counter[str] = Counter()  # Why trials are left out.
        self._trials: list[_OldTrial] = []
        full = task.space.fidelity.levels[-1]
        is_short = {id(record): _longest(record) < full for record in records}
        for (record, each), values in zip(found, new, strict=True):
            if isinstance(values, Misfit):
                self._causes[str(values)] += 1
                continue
            details = dict(each.outcome.details)
            if record.about.fidelity.levels[-1] < full:  # With more epochs it may go further.
                details.pop(ENDED_AT, None)
            outcome = replace(each.outcome, details=details)
            short = is_short[id(record)] and ENDED_AT not in details
            self._trials.append(_as_asked(task.space, _OldTrial(values, outcome, short)))

    def built_on(self, arguments: Mapping[str, Any]) -> Past:
        """Return what a search in that environment begins with, and say what is left out."""
        widest = including(self._task, [trial.values for trial in self._trials])
        setup = set_up(**{**arguments, "task": widest})
        trials = self._usable(setup)
        judged = _Judged(setup, trials)
        lost = judged.could_win_without_files()
        if lost and not self._keeps_files:
            _log.warning(
                "past: the folders of all its trials are gone, so one that wins has no files. To "
                "train it again, search without past and with start=[record.values]."
            )
            lost = []
        if lost:
            cause = "could win, but their files are gone or overwritten, so the best runs again"
            self._causes[cause] = len(lost)
        if self._causes:
            listed = "; ".join(f"{count:,} {cause}" for cause, count in self._causes.items())
            total = self._causes.total()
            _log.warning(f"past: {total:,} of {self._count:,} trials are left out: {listed}.")
        if short := judged.best_of_short_runs():
            _log.warning(f"past: its trials are shorter, so the best {len(short)} train in full.")
        again = [trials[index].values for index in (*lost[:1], *short)]
        left_out = set(lost)
        kept = [trial for index, trial in enumerate(trials) if index not in left_out]
        # Only what is kept enters the grid, so that a resumed run has the same one.
        task = including(self._task, [trial.values for trial in kept] + again)
        return _past(task, setup, kept, again)

    def _usable(self, setup: Setup) -> list[_OldTrial]:
        """Return the trials that the search can judge, with the mean of any repeats."""
        indices = Indices(setup.space)
        measured = [name for name in setup.goal.names if name not in setup.known.names]
        if isinstance(setup.task, LookupTask):  # A table has every metric.
            measured = []
        by_key: dict[int, list[_OldTrial]] = defaultdict(list)
        for trial in self._trials:
            key = setup.space.keys(np.array([indices.of(trial.values)])).item()
            present = np.isfinite(trial.outcome.measures(measured))
            if key == INVALID:
                self._causes["are not allowed"] += 1
            elif not np.isfinite(trial.outcome.score):
                self._causes["failed, and may run again"] += 1
            elif not present.all():
                self._causes[f"have no {measured[present.argmin()]}, and may run again"] += 1
            else:
                by_key[key].append(trial)
        return [
            same[0]._replace(outcome=averaged([each.outcome for each in same], setup.goal.sign))
            for same in by_key.values()
        ]


def _longest(record: Record) -> float:
    fidelity = record.about.fidelity
    scored = record.history["choices"][record.history["valid"]]
    return fidelity.levels[int(fidelity.level(scored).max(initial=0))]


def _as_asked(space: Space, trial: _OldTrial) -> _OldTrial:
    """A training that ended by itself answers a request to train in full, as it does live."""
    if ENDED_AT not in trial.outcome.details:
        return trial
    return trial._replace(values=trial.values | {"fidelity": space.fidelity.levels[-1]})


def _past(task: Task, setup: Setup, trials: Sequence[_OldTrial], again: Sequence[Values]) -> Past:
    indices = Indices(task.space)
    known = Known(task, setup.known.names)
    past = []
    for values, outcome, _ in trials:
        choices = indices.of(values)
        metrics = outcome.metrics | dict(zip(known.names, known(choices).tolist(), strict=True))
        details = outcome.details | {PAST_COST: outcome.cost}
        past.append(PastTrial(choices, replace(outcome, metrics=metrics, details=details)))
    fidelity = task.space.fidelity
    first = [fidelity.in_full(fidelity.architectures(indices.of(each))).tolist() for each in again]
    return Past(task, past, first)


def _refuse_another_task(task: Task, record: Record) -> None:
    if not isinstance(task, ObjectiveTask | LookupTask):
        raise ArgumentError("past is for an Objective or a table, and not for a task with models")
    if bool(record.about.fidelity) != bool(task.space.fidelity):
        raise ArgumentError("of past and this search, only one has epochs")
    if set(record.about.choices).isdisjoint(task.space.without_fidelity.names):
        raise ArgumentError(
            f"past has the choices {', '.join(record.about.choices):.300}, and this search has "
            f"{', '.join(task.space.names):.300}"
        )
    if record.goal.minimise != task.minimise:
        raise ArgumentError("of past and this search, only one minimises its score")
    protocol = task_protocol(task)
    for key, usual in _KINDS_OF_SCORE.items():
        before = record.protocol.get(key, usual)
        now = protocol.get(key, usual)
        if before != now:
            raise ArgumentError(
                f"past's scores cannot stand beside this search's: its {key} is {before!r}, and "
                f"not {now!r}. Give its best values as start instead"
            )
    if isinstance(task, LookupTask):
        for key in task_keys(task):
            if json.dumps(protocol[key]) != json.dumps(record.protocol.get(key)):
                raise ArgumentError(f"past is of another benchmark: its {key} differs")


class _Judged:
    """Old trials under the new search's goal. Methods return their indices, the best first."""

    def __init__(self, setup: Setup, trials: Sequence[_OldTrial]) -> None:
        self._trials = trials
        self._goal = goal = setup.goal
        self._fidelity = fidelity = setup.space.fidelity
        indices = Indices(setup.space)
        asked = [indices.of(trial.values) for trial in trials]
        reached = [t.outcome.reached(row, fidelity) for t, row in zip(trials, asked, strict=True)]
        shape = (len(trials), len(setup.space.sizes))
        choices = np.array(reached, np.int64).reshape(shape)
        self._levels = fidelity.level(np.array(asked, np.int64).reshape(shape))
        self._architectures = setup.space.without_fidelity.keys(fidelity.architectures(choices))
        score = np.array([trial.outcome.score for trial in trials])
        metrics = self._metrics(setup, choices)
        self._losses = goal.losses(score, metrics)[:, : len(goal.sought)]
        self._tiers = goal.tiers(goal.feasible(metrics), choices)
        self._ranking: list[int] = goal.ranking(self._tiers, score).tolist()

    def _metrics(self, setup: Setup, choices: Array) -> Floats:
        names = setup.goal.names
        if isinstance(setup.task, LookupTask) and len(choices):
            return setup.task.named_metrics(choices, names)
        rows = []
        for trial, known in zip(self._trials, setup.known(choices).tolist(), strict=True):
            updated = trial.outcome.metrics | dict(zip(setup.known.names, known, strict=True))
            rows.append(replace(trial.outcome, metrics=updated).measures(names))
        return np.array(rows, float).reshape(len(choices), len(names))

    def could_win_without_files(self) -> list[int]:
        """Return the trials that have lost their files, and that none with its files beats."""
        lost = np.array([has_lost_its_files(trial.outcome) for trial in self._trials], bool)
        tier = self._tiers[~lost].max(initial=NO_TIER)
        rivals = self._losses[~lost & (self._tiers == tier)]

        def is_beaten(index: int) -> bool:
            if self._tiers[index] != tier:
                return bool(self._tiers[index] < tier)
            losses = self._losses[index]
            return bool(((rivals <= losses).all(1) & (rivals < losses).any(1)).any())

        return [index for index in self._ranking if lost[index] and not is_beaten(index)]

    def best_of_short_runs(self) -> list[int]:
        """Return those of their few best architectures that no run has trained in full."""
        best: dict[int, int] = {}
        for index in self._ranking:
            if self._trials[index].of_a_short_run and len(best) < CARRIED_ON:
                best.setdefault(self._architectures[index], index)
        in_full = self._architectures[self._levels == self._fidelity.full]
        return [index for key, index in best.items() if key not in in_full]
