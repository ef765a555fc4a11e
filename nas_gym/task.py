"""A task scores the points of its space. It knows nothing of Gymnasium."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.outcome import Attempt, Outcome, Trial
from nas_gym.space import INVALID, Space
from nas_gym.tasks.pictures import listing

_TASKS = {
    "count": "nas_gym.tasks.count:CountTask",
    "nb101": "nas_gym.nb101.task:CellTask",
    "graph": "nas_gym.tasks.graph:GraphTask",
    "table": "nas_gym.tasks.table:TableTask",
    "text": "nas_gym.text.task:TextTask",
    "objective": "nas_gym.tasks.objective:ObjectiveTask",
}


class Task(ABC):
    """A task never changes once built, so environments and their copies may share one."""

    name: ClassVar[str]
    default_reward: ClassVar[str] = "raw"
    default_budget: ClassVar[dict[str, float]]
    cost_unit: ClassVar[str]

    space: Space
    protocol: dict[str, Any]  # What must be equal for two results on this task to be comparable.
    optimum: float | None = None  # The best validation score there is, if known.
    mean_cost: float = 1.0  # Roughly what one evaluation costs.
    minimise: bool = False
    # The raw reward is how much better a score is than `zero`. The other maps divide it by `unit`.
    zero: float = 0.0
    unit: float = 1.0
    floor: float = math.nan  # What a failed trial scores. With NaN, agents see it as invalid.

    def __deepcopy__(self, _: object) -> Self:
        return self

    # What follows needs only the protocol, so that a report can do without the task's data.

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        """The values of each choice."""
        choices: Mapping[str, Sequence[Any]] = protocol["choices"]
        return choices

    @classmethod
    def shown(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> dict[str, Any]:
        pairs = zip(cls.choices_of(protocol).items(), choices, strict=True)
        return {name: values[k] for (name, values), k in pairs}

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        """An architecture as text."""
        shown = cls.shown(choices, protocol)
        width = max(map(len, shown))
        return "\n".join(f"{name:<{width}}  {value}" for name, value in shown.items())

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        """An architecture as an RGB picture."""
        return listing(cls.shown(choices, protocol))


class LookupTask(Task):
    """A task whose scores come at once, from a table or a formula, for a whole batch."""

    @abstractmethod
    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        """Write the validation score and cost of each row whose key is not INVALID."""

    def test(self, choices: Array) -> Array | None:
        """Test scores of valid architectures, if the task has any. Only the record reads them."""
        return None


class TrainedTask(Task):
    """A task whose scores take a trial each. Its `trainer` can be sent to another process."""

    trainer: Callable[[Trial], Outcome]
    time_limit: float | None = None  # Seconds after which a worker's trial is killed.

    @cached_property
    def attempt(self) -> Attempt:
        return Attempt(self.trainer)

    def tested(self, choices: list[int], chosen: Outcome) -> Outcome:
        """The outcome of the chosen architecture, with its test score."""
        return chosen

    def save_model(self, choices: list[int], chosen: Outcome, folder: Path) -> None:
        raise ArgumentError("this task keeps no model to save")


@kernel
def look_up(outcomes: Array, keys: Array, streams: Array, score: Array, cost: Array) -> None:
    """`outcomes[key, run]` is a score and a cost. With several runs, one is drawn."""
    runs = outcomes.shape[1]
    for row in range(len(keys)):
        if keys[row] != INVALID:
            run = below(streams, row, runs) if runs > 1 else 0
            score[row] = outcomes[keys[row], run, 0]
            cost[row] = outcomes[keys[row], run, 1]


def task_class(name: str) -> type[Task]:
    path = name if ":" in name else _TASKS[checks.one_of("task", name, _TASKS)]
    found: type[Task] = pkgutil.resolve_name(path)
    return found
