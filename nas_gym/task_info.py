"""What a report needs to know of a task. Every record holds it, so a report needs no task."""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from inspect import getattr_static
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nas_gym import names
from nas_gym.choices import INACTIVE, Choices
from nas_gym.errors import ArgumentError
from nas_gym.goals import Floats, Goal, non_dominated
from nas_gym.levels import Fidelity
from nas_gym.protocol import task_keys
from nas_gym.ranges import Ordered
from nas_gym.stored_values import storable
from nas_gym.task import LookupTask, Task


@dataclass(frozen=True, repr=False)
class TaskInfo:
    """The facts about a task under one goal. Those about its scores need a task that lists them."""

    choices: dict[str, list[Any]] = field(default_factory=dict)  # As JSON can hold them.
    cost_unit: str = "evaluations"
    floor: float | None = None  # What a failed trial scores.
    switches: list[list[Any]] = field(default_factory=list)  # See `Choices.switches`.
    scales: dict[str, str] = field(default_factory=dict)  # Of each range: "linear" or "log".
    fidelity: Fidelity = field(default_factory=Fidelity)
    # With a goal: the range of the score and of each metric that it names, and the true front.
    ranges: dict[str, list[float]] = field(default_factory=dict)
    true_front: list[list[float]] | None = None  # As losses.
    # Of the scores within the limits. `worst` leaves out runs that diverged.
    optimum: float | None = None
    median: float | None = None
    worst: float | None = None
    name: str = ""  # A title for the task, if its protocol has none.
    task_keys: list[str] = field(default_factory=list)  # Those of the protocol that define it.
    drawn_by: str = ""  # The task's class, which has its own way to show an architecture.
    score_name: str = ""  # What that class calls the score, for when it has not been imported.
    space: Choices | None = field(default=None, compare=False)  # With the real values; not stored.

    def __repr__(self) -> str:
        return f"<TaskInfo of {len(self.choices)} choices>"

    def stored(self) -> dict[str, Any]:
        """Return the fields that a file or a pickle holds."""
        stored = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "space"}
        return stored | {"fidelity": bool(self.fidelity), "carries_on": self.fidelity.carries_on}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "TaskInfo":
        """Return the facts that `stored` gave."""
        facts = dict(stored)
        carries_on = facts.pop("carries_on", False)
        if facts.pop("fidelity", False):
            facts["fidelity"] = Fidelity(tuple(facts["choices"]["fidelity"]), carries_on)
        return cls(**facts)

    __getstate__ = stored

    def __setstate__(self, stored: Mapping[str, Any]) -> None:
        vars(self).update(vars(self.from_stored(stored)))

    def active(self, choices: Sequence[int]) -> list[int]:
        """Return the choices, with -1 for those that have no effect."""
        indices = list(choices)
        for c, switches in itertools.groupby(self.switches, lambda switch: switch[0]):
            met: dict[tuple[int, ...], bool] = {}
            for _, parent, on, *alternative in switches:  # Format 2 had no alternatives.
                met[tuple(alternative)] = (
                    met.get(tuple(alternative), True) and indices[parent] in on
                )
            if not any(met.values()):
                indices[c] = INACTIVE
        return indices

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        """Return an architecture by name, as JSON can hold it. An inactive choice is None."""
        pairs = zip(self.choices.items(), self.active(choices), strict=True)
        return {name: None if k == INACTIVE else values[k] for (name, values), k in pairs}

    def show(
        self, how: str, choices: Sequence[int], protocol: Mapping[str, Any], found: Any = None
    ) -> Any:
        """Call the task's `describe`, `draw` or `notation`, or else the plain one."""
        found = found or self._task_class()
        if all(getattr_static(found, k) is vars(Task)[k] for k in (how, "shown")):
            found = Task
        if found is Task or found.marks_inactive:
            choices = self.active(choices)
        return getattr(found, how)(list(choices), {**protocol, "choices": self.choices})

    def label(self, name: str, protocol: Mapping[str, Any]) -> str:
        """Return what an axis calls "score" or a metric."""
        found = self._task_class()
        if found is Task and name == "score" and self.score_name:
            return self.score_name
        return found.label(name, protocol)

    def _task_class(self) -> type[Task]:
        """A file never makes us import a module from outside the package."""
        module = self.drawn_by.partition(":")[0]
        if module.startswith("nas_gym.") or module in sys.modules:
            with suppress(ArgumentError):
                found = names.load("task", self.drawn_by)
                if isinstance(found, type) and issubclass(found, Task):
                    return found
        return Task


_known: WeakKeyDictionary[Task, dict[Goal, TaskInfo]] = WeakKeyDictionary()


def task_info(task: Task, goal: Goal) -> TaskInfo:
    """Return the facts about a task, which are worked out once."""
    known = _known.setdefault(task, {})
    if goal not in known:
        space = task.space
        known[goal] = TaskInfo(
            choices=dict(zip(space.names, map(storable, space.values), strict=True)),
            cost_unit=task.cost_unit,
            floor=None if math.isnan(task.floor) else task.floor,
            switches=list(map(list, space.switches())),
            scales={
                name: "log" if values.log else "linear"
                for name, values in space.choices.items()
                if isinstance(values, Ordered)
            },
            fidelity=space.fidelity,
            name=task.title,
            task_keys=task_keys(task),
            drawn_by=names.import_name(type(task)),
            score_name=task.score_name,
            space=space,
            **_of_the_scores(task, goal),
        )
    return known[goal]


def _of_the_scores(task: Task, goal: Goal) -> dict[str, Any]:
    facts: dict[str, Any] = {"optimum": None if goal.limits else task.optimum}
    if not isinstance(task, LookupTask) or (listing := task.listing()) is None:
        return facts
    choices, score = listing
    within = np.isfinite(score)
    if goal:
        metrics = task.named_metrics(choices, goal.names)
        columns = zip(("score", *goal.names), (score, *metrics.T), strict=True)
        present = {name: column[np.isfinite(column)] for name, column in columns}
        facts["ranges"] = {
            k: [float(x.min()), float(x.max())] for k, x in present.items() if len(x)
        }
        within &= goal.feasible(metrics)
        if goal.objectives:
            losses = (goal.signs * goal.vectors(score, metrics))[within]
            facts["true_front"] = losses[non_dominated(losses)].tolist()
    if len(gains := goal.sign * score[within]):
        ordinary = goal.sign * task.zero if task.tail else -math.inf
        facts["worst"] = goal.sign * float(min(max(gains.min(), ordinary), gains.max()))
        facts["median"] = _median(score[within])
        if goal or task.optimum is None:
            facts["optimum"] = goal.sign * float(gains.max())
    return facts


def _median(values: Floats) -> float:
    middle = [(len(values) - 1) // 2, len(values) // 2]  # np.median would import numpy.ma.
    return float(np.partition(values, middle)[middle].mean())
