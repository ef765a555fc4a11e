"""What a report needs to know of a task. Every record holds it, so a report needs no task."""

import math
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from inspect import getattr_static
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nas_gym._core.choices import INACTIVE, Choices
from nas_gym._core.names import import_name
from nas_gym._core.stored_values import storable
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Goal, non_dominated
from nas_gym.task import SHORT_NAMES, LookupTask, Task, find_task


@dataclass(frozen=True, repr=False)
class TaskInfo:
    choices: dict[str, list[Any]] = field(default_factory=dict)  # As JSON can hold them.
    cost_unit: str = "evaluations"
    floor: float | None = None  # What a failed trial scores.
    switches: list[list[Any]] = field(default_factory=list)  # See `Choices.switches`.
    scales: dict[str, str] = field(default_factory=dict)  # Of each range: "linear" or "log".
    fidelity: bool = False  # Whether the last choice is one.
    # With a goal, where the task lists its results: the range of the score and of each metric that
    # the goal names, and the true front, with every column minimised.
    ranges: dict[str, list[float]] = field(default_factory=dict)
    true_front: list[list[float]] | None = None
    median: float | None = None  # Of the listed scores within the limits.
    name: str = ""  # A title for the task, if its protocol has none.
    drawn_by: str = ""  # The task's class, which has its own way to show an architecture.
    space: Choices | None = field(default=None, compare=False)  # With the real values; not stored.

    def __repr__(self) -> str:
        return f"<TaskInfo a task of {len(self.choices)} choices>"

    def stored(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "space"}

    __getstate__ = stored

    def active(self, choices: Sequence[int]) -> list[int]:
        """The choices, with -1 for those that have no effect."""
        places = list(choices)
        for c, parent, on in self.switches:
            places[c] = places[c] if places[parent] in on else INACTIVE
        return places

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        """An architecture by name, as JSON can hold it, with None for an inactive choice."""
        pairs = zip(self.choices.items(), self.active(choices), strict=True)
        return {name: None if k == INACTIVE else values[k] for (name, values), k in pairs}

    def show(
        self, how: str, choices: Sequence[int], protocol: Mapping[str, Any], found: Any = None
    ) -> Any:
        """Call the task's `describe`, `draw` or `notation`, or else the plain one.

        A file never makes us import a module from outside the package.
        """
        module = self.drawn_by.partition(":")[0]
        if not found and (module.startswith("nas_gym.") or module in sys.modules):
            with suppress(ImportError, AttributeError, ValueError):
                found = pkgutil.resolve_name(self.drawn_by)
        known = isinstance(found, type) and issubclass(found, Task)
        if not known or all(getattr_static(found, k) is vars(Task)[k] for k in (how, "shown")):
            found, choices = Task, self.active(choices)
        return getattr(found, how)(list(choices), {**protocol, "choices": self.choices})


_known: WeakKeyDictionary[Task, dict[Goal, tuple[TaskInfo, float | None]]] = WeakKeyDictionary()


def task_info(task: Task, goal: Goal) -> tuple[TaskInfo, float | None]:
    """And the best validation score there is within the goal's limits, if that is known."""
    known = _known.setdefault(task, {})
    if goal in known:
        return known[goal]
    space, ranges, front, optimum = task.space, {}, None, None if goal.limits else task.optimum
    listing = task.listing() if isinstance(task, LookupTask) else None
    choices, score = listing or (np.zeros(0), np.zeros(0))
    within = np.isfinite(score)
    if goal and listing and isinstance(task, LookupTask):
        metrics = task.metrics(choices)[:, [task.metric_names.index(k) for k in goal.names]]
        for name, column in zip(("score", *goal.names), (score, *metrics.T), strict=True):
            if len(present := column[np.isfinite(column)]):
                ranges[name] = [float(present.min()), float(present.max())]
        within &= goal.feasible(metrics)
        if within.any():
            optimum = float(score[within].min() if task.minimise else score[within].max())
        if goal.objectives:
            vectors = (goal.vectors(score, metrics) * goal.signs(task.minimise))[within]
            front = vectors[non_dominated(vectors)].tolist()
    about = TaskInfo(
        choices=dict(zip(space.names, map(storable, space.values), strict=True)),
        cost_unit=task.cost_unit,
        floor=None if math.isnan(task.floor) else task.floor,
        switches=list(map(list, space.switches())),
        scales={
            name: "log" if getattr(values, "log", False) else "linear"
            for (name, values), at in zip(space.choices.items(), space.positions, strict=True)
            if at is not None
        },
        fidelity=isinstance(space, FidelitySpace),
        ranges=ranges,
        true_front=front,
        median=_median(score[within]),
        name=task.title,
        drawn_by=import_name(type(task)),
        space=space,
    )
    return known.setdefault(goal, (about, optimum))


def _median(values: np.ndarray[Any, Any]) -> float | None:
    middle = [(len(values) - 1) // 2, len(values) // 2]  # np.median would import numpy.ma.
    return float(np.partition(values, middle)[middle].mean()) if len(values) else None


def about_format_1(protocol: Mapping[str, Any], choices: np.ndarray[Any, Any]) -> TaskInfo:
    """Such a record names its task, and says no more."""
    with suppress(KeyError, TypeError):
        path = SHORT_NAMES[protocol["task"]]
        task = find_task(path)
        listed = {name: list(values) for name, values in task.choices_of(protocol).items()}
        return TaskInfo(
            listed, task.cost_unit, None if math.isnan(task.floor) else 0, drawn_by=path
        )
    tops = choices.max(0).tolist() if choices.size else []
    numbered = {f"choice {c + 1}": list(range(top + 1)) for c, top in enumerate(tops)}
    return TaskInfo(dict(protocol.get("choices") or numbered))
