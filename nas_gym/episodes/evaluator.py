"""An evaluator takes choices and gives outcomes. An environment is a reduction in front of one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nas_gym import checks
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.outcome import Outcome, Trial
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask, Task, TrainedTask
from nas_gym.trial_folders import TrialFolders
from nas_gym.trials.running import Failures, show_failure, train, trial_seed


class Outcomes(NamedTuple):
    """An entry for each row of a batch. Every evaluation overwrites them."""

    keys: Array
    evaluated: Array
    cached: Array
    score: Array  # NaN if the trial failed.
    cost: Array
    metrics: Array  # A column for each metric that the goal names.

    @classmethod
    def new(cls, rows: int, metrics: int) -> "Outcomes":
        return cls(
            keys=np.zeros(rows, np.int64),
            evaluated=np.zeros(rows, np.bool_),
            cached=np.zeros(rows, np.bool_),
            score=np.zeros(rows),
            cost=np.zeros(rows),
            metrics=np.zeros((rows, metrics)),
        )

    def enter(self, row: int, outcome: Outcome) -> None:
        self.score[row] = outcome.score
        self.cost[row] = outcome.cost


class Evaluator(ABC):
    """A task is evaluated as it is by `TaskEvaluator`, and under a search's rules by `Search`."""

    out: Outcomes
    active: Array  # The rows that may still propose.
    # What it adds to an environment's `info`: the same object until `active` changes.
    info: dict[str, Array] = {}  # noqa: RUF012
    any_stopped = False
    stopped = False  # Whether every row has stopped.

    @abstractmethod
    def evaluate(self, choices: Array, rows: Array) -> None:
        """Fill `out` for the masked rows. `choices` is overwritten with what was evaluated."""

    def note_late_step(self) -> None:
        """Called when an environment is stepped after every row has stopped."""
        return


class SeededEvaluator(Evaluator):
    """One that gives scores itself. Each row has a seed, and a stream for the scores' noise."""

    def __init__(self, rows: int, metrics: int = 0) -> None:
        self.active = np.ones(rows, np.bool_)
        self.out = Outcomes.new(rows, metrics)
        self.seeds: list[int] = []
        self._noise = np.zeros(rows, np.uint64)

    def seed(self, seeds: Mapping[int, int]) -> None:
        """Give those rows those seeds."""
        checked = [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in seeds.values()]
        self.seeds = self.seeds.copy() or [0] * len(self.active)
        for row, seed in zip(seeds, checked, strict=True):
            self.seeds[row] = seed
        self._noise[list(seeds)] = seed_streams(checked, "noise")


class TaskEvaluator(SeededEvaluator):
    """A task as it is."""

    def __init__(self, task: Task, rows: int, goal: Goal, space: Space | None = None) -> None:
        super().__init__(rows, len(goal.names))
        self.task = task
        self.space = space or task.space
        self.goal = goal
        self.lookup = task if isinstance(task, LookupTask) else None
        if self.lookup:
            goal.check(self.lookup.measurable(goal.names))
        self.folders = TrialFolders()
        self.label = "agent"  # Whose trials these are.
        self._failures = Failures(goal)

    def evaluate(self, choices: Array, rows: Array) -> None:
        self.identify(choices, rows)
        if self.lookup:
            self.look_up(choices, self.out.keys)
            if self.goal.names:
                self.measure(choices)
            return
        for row in np.flatnonzero(self.out.keys != INVALID).tolist():
            outcome = self.train(self.trial(choices[row].tolist(), self.seeds[row]))
            self.out.enter(row, outcome)
            self.out.metrics[row] = outcome.measures(self.goal.names)
            self._failures.note(outcome)

    # The steps of an evaluation, between which a search applies its rules.

    def identify(self, choices: Array, rows: Array) -> None:
        space = self.space
        if space.snaps:
            space.snap(choices, rows)
        space.identify(choices, rows, self.out.keys)
        self.out.evaluated[:] = rows

    def look_up(self, choices: Array, keys: Array) -> None:
        assert self.lookup
        self.lookup.evaluate(choices, keys, self._noise, self.out.score, self.out.cost)

    def measure(self, choices: Array) -> None:
        """Fill in the goal's metrics from the table, even for rows that a cache answers."""
        assert self.lookup
        rows = self.out.keys != INVALID
        if rows.any():
            self.out.metrics[rows] = self.lookup.named_metrics(choices[rows], self.goal.names)

    def trial(self, choices: list[int], seed: int, beat: float = math.inf) -> Trial:
        """An architecture has one seed at every fidelity, so that its training can carry on."""
        task = self.task
        fidelity = task.space.fidelity
        key = task.space.without_fidelity.keys(fidelity.architectures([choices])).item()
        seed_key = key
        folder = ""
        if isinstance(task, TrainedTask):
            seed_key = task.seed_key(choices, key)
            if task.uses_folders:
                folder = str(self.folders.of_trial(self.label, seed, key))
        return Trial(choices, trial_seed(seed, seed_key), beat, folder=folder, fidelity=fidelity)

    def train(self, trial: Trial) -> Outcome:
        assert isinstance(self.task, TrainedTask)
        outcome = train(self.task, trial)
        show_failure(self.task, trial, outcome)
        return outcome

    def release(self) -> None:
        """End the trial that is paused in this process, if there is one."""
        if isinstance(self.task, TrainedTask):
            self.task.release()
