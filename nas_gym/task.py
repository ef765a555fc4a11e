"""A task scores the points of its space. It knows nothing of Gymnasium."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from nas_gym import checks
from nas_gym.jit import Array
from nas_gym.space import Space

_TASKS = {"count": "nas_gym.count:CountTask", "nb101": "nas_gym.nb101.task:CellTask"}


class Task(ABC):
    default_reward: ClassVar[str] = "raw"
    default_budget: ClassVar[dict[str, float]]
    cost_unit: ClassVar[str]

    space: Space
    protocol: dict[str, Any]  # What must be equal for two results on this task to be comparable.

    @abstractmethod
    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        """Write the validation score and cost of each row whose key is not INVALID."""

    def test(self, choices: Array) -> Array | None:
        """Test scores of valid architectures, if the task has any. Only the record reads them."""
        return None

    @property
    @abstractmethod
    def optimum(self) -> float | None:
        """The best validation score there is, if known."""

    @property
    @abstractmethod
    def mean_cost(self) -> float:
        """Roughly what one evaluation costs."""

    @staticmethod
    @abstractmethod
    def describe(choices: Sequence[int]) -> str:
        """An architecture as text."""

    @staticmethod
    @abstractmethod
    def draw(choices: Sequence[int]) -> Array:
        """An architecture as an RGB picture."""


def task_class(name: str) -> type[Task]:
    found: type[Task] = pkgutil.resolve_name(_TASKS[checks.one_of("task", name, _TASKS)])
    return found
