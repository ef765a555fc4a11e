"""The typed view that agents have of an environment."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nas_gym.goals import Goal

if TYPE_CHECKING:  # It loads Numba, which naming an agent should not wait for.
    from nas_gym.known import Known
    from nas_gym.space import Space


@dataclass(frozen=True)
class Problem:
    """What an agent may know of its environment. It holds no score."""

    space: "Space"
    goal: Goal = field(default_factory=Goal)
    reduction: str = "bandit"  # Also for any other reduction in which one action sets every choice.
    max_steps: int = 1
    preset: str = "default"  # The named settings that the task suggests.
    source: dict[str, Any] = field(default_factory=dict)  # Its "task", "dataset" and "checksum".
    queries: int | None = None  # About how many the budget allows, if there is one.
    shaped: bool = False  # Whether the user's wrappers stand between the search and the agent.
    known: "Known | None" = None  # False unless some metrics are known without training.

    @property
    def minimise(self) -> bool:
        """Whether `info["score"]` is better when lower. A reward never is."""
        return self.goal.minimise
