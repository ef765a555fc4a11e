"""The entries of LearnToSearch-v1's `tasks`, each of which stands for one or more data sets."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.generated.landscapes import Settings
from nas_gym.generated.task import TASKS, GeneratedTask, checked_settings
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.meta.families import tasks_of
from nas_gym.meta.history import MAX_CHOICES
from nas_gym.meta.shapes import SpaceView
from nas_gym.meta.tables import in_full
from nas_gym.protocol import source_of
from nas_gym.space import INVALID
from nas_gym.task import LookupTask, Task
from nas_gym.task_info import task_info

_Named: TypeAlias = str | type[LookupTask]
Given: TypeAlias = (
    _Named | tuple[_Named, Mapping[str, Any]] | LookupTask | Callable[[int], LookupTask]
)
ViewOf: TypeAlias = Callable[[LookupTask], SpaceView]
_GENERATED = ("Generated-v0", "nas_gym:Generated-v0", GeneratedTask)
_SAMPLES = 4096  # Of a task that does not list its scores, to find its median.


class Table:
    """One lookup task. Its gains are its scores, negated if lower is better.

    Unless it keeps its `curves`, every architecture trains in full.
    """

    def __init__(self, task: object, view_of: ViewOf, curves: bool) -> None:
        if not isinstance(task, LookupTask):
            checks.refuse("each task to learn on", "a LookupTask, which needs no training", task)
        self.source = source_of(task)
        if curves and not task.space.fidelity.carries_on:
            _refuse_cost(task.name, bool(task.space.fidelity))
        self._task = task = task if curves else in_full(task)
        self.view = view_of(task)
        self.noisy = task.noisy
        goal = Goal(minimise=task.minimise)
        self.sign = goal.sign
        info = task_info(task, goal)
        if info.optimum is not None and info.median is not None:
            self.best = goal.sign * info.optimum
            self.median = goal.sign * info.median
            return
        choices = np.zeros((_SAMPLES, self.view.length), np.int64)
        task.space.sample(_median_streams().copy(), np.ones(_SAMPLES, np.bool_), choices)
        gains = self.final_gains(choices[task.space.keys(choices) != INVALID])
        gains = gains[np.isfinite(gains)]
        if not len(gains):
            raise ArgumentError(f"none of {_SAMPLES:,} samples of the task {task.name} has a score")
        self.best = gains.max() if info.optimum is None else goal.sign * info.optimum
        self.median = float(np.median(gains))

    def results(self, choices: Array, streams: Array) -> tuple[Array, Array]:
        """Return the gains with their noise, and the costs so far. A failure has -inf."""
        keys = self._task.space.keys(choices)
        score, cost = np.zeros((2, len(choices)))
        self._task.evaluate(choices, keys, streams, score, cost)
        score[keys == INVALID] = np.nan
        return self._gains(score), cost

    def have_converged(self, choices: Array) -> Array:
        """Say of each training whether it has its full result, at whatever level."""
        fidelity = self._task.space.fidelity
        reached = self._task.reached(choices, self._task.space.keys(choices))
        flags: Array = fidelity.level(reached) == fidelity.full
        return flags

    def final_gains(self, choices: Array) -> Array:
        """Return what those architectures reach in full, without noise."""
        fidelity = self._task.space.fidelity
        in_full = fidelity.in_full(fidelity.architectures(choices))
        return self._gains(self._task.mean_scores(in_full))

    def _gains(self, score: Array) -> Array:
        return np.where(np.isnan(score), -np.inf, self.sign * score)


def _refuse_cost(name: str, has_levels: bool) -> NoReturn:
    if has_levels:
        raise ArgumentError(
            f"each fidelity of the task {name} is a training of its own, so no edit could carry "
            "one on: leave out multi_fidelity and cost"
        )
    raise ArgumentError(
        f"cost is the budget of tasks with learning curves, and the task {name} has none: give "
        "each of tasks multi_fidelity=True, or set queries in place of cost"
    )


@functools.cache
def _median_streams() -> Array:
    return seed_streams(range(_SAMPLES), "median")


class Entry:
    """Its data sets are numbered from 0.

    Attributes:
        count: How many it has.
        names: Their names, if they have any.
        settings: If they are generated tasks, which kernels make, the settings of those.
        tables: Those that are made at once. Of a function's, only the first is.
        width: The most choices that one of them has.
        sources: As `Problem.source`. One with no "dataset" stands for any.
    """

    def __init__(self, given: object, view_of: ViewOf, curves: bool) -> None:
        self.count = TASKS
        self.names: tuple[object, ...] = ()
        self.settings: Settings | None = None
        self.tables: list[Table] = []
        self._make: Callable[[int], LookupTask] | None = None
        self._table_of = functools.partial(Table, view_of=view_of, curves=curves)
        env, arguments = _with_arguments(given)
        if arguments.get("multi_fidelity") and not curves:
            raise ArgumentError(
                "multi_fidelity cannot be set here, since no action chooses how long to train. "
                "Leave it out to read curves at their end, or set reduction='editor' and cost"
            )
        if env in _GENERATED and "dataset" not in arguments:
            settings = dict(arguments)
            if not checks.flag("multi_fidelity", settings.pop("multi_fidelity", False)) and curves:
                _refuse_cost(GeneratedTask.name, has_levels=False)
            checks.known_keys("Generated-v0", settings, ["dataset", *Settings._fields])
            self.settings = checked_settings(**settings)
            self.width = int(self.settings.max_choices)
            if curves and self.width == MAX_CHOICES:  # There could be too many edits.
                checks.refuse("max_choices", f"below {MAX_CHOICES} with curves", self.width)
            self.sources: list[dict[str, Any]] = [{"task": GeneratedTask.name}]
        elif isinstance(env, str | type | Task):
            tasks = {None: env} if isinstance(env, Task) else tasks_of(env, arguments)
            self.names = tuple(tasks)
            self.count = len(tasks)
            self.tables = [self._table_of(task) for task in tasks.values()]
            self.width = max(table.view.length for table in self.tables)
            self.sources = [table.source for table in self.tables]
        else:
            self._make = env
            self.tables = [self._table_of(env(0))]
            self.width = max(self.tables[0].view.length, MAX_CHOICES + curves)
            self.sources = [{"task": self.tables[0].source["task"]}]

    def table(self, number: int) -> Table:
        """Return a data set that is not generated."""
        if self._make is None:
            return self.tables[number]
        table = self._table_of(self._make(number))
        if table.view.length > self.width:
            raise ArgumentError(
                f"task number {number} has {table.view.length} choices. Those of a function may "
                f"have {MAX_CHOICES}, or as many as its task 0 has"
            )
        return table

    def number_of(self, dataset: object) -> int | None:
        """Return the number of the data set with that name or number, if this has it."""
        if dataset in self.names:
            return self.names.index(dataset)
        number = checks.plain(dataset)
        return number if type(number) is int and 0 <= number < self.count else None


def entries_of(tasks: object, view_of: ViewOf, curves: bool = False) -> list[Entry]:
    """Return the entries of the argument `tasks`. One that stands alone needs no list."""
    is_pair = isinstance(tasks, tuple) and len(tasks) == 2 and isinstance(tasks[1], Mapping)
    if is_pair or callable(tasks) or isinstance(tasks, Task):
        tasks = [tasks]
    if isinstance(tasks, str) or not isinstance(tasks, Sequence) or not tasks:
        checks.refuse("tasks", "a list of ids, tasks, or functions from a number to a task", tasks)
    return [Entry(given, view_of, curves) for given in tasks]


def _with_arguments(given: object) -> tuple[Any, Mapping[str, Any]]:
    match given:
        case (str() | type() as env, Mapping() as arguments):
            return env, arguments
        case str() | Task():
            return given, {}
        case _ if callable(given):
            return given, {}
    accepted = "an id or a class, alone or with its arguments; a lookup task; or a function"
    checks.refuse("each of tasks", accepted, given)
