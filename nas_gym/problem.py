"""The typed view that agents have of an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nas_gym.goals import Goal

if TYPE_CHECKING:  # It loads Numba, which naming an agent should not wait for.
    from nas_gym.known import Known
    from nas_gym.space import Space


@dataclass(frozen=True)
class Problem:
    """What an agent may know of its environment. It holds no score.

    Attributes:
        space: The choices, and which assignments are the same architecture.
        goal: The direction of the score, with any limits and objectives.
        reduction: The name of the reduction.
        max_steps: The most steps that an episode can take.
        preset: The agents' named settings that the task suggests.
        source: What the scores come from, by which a trained agent knows its training data.
        queries: The budget in queries, if it is known.
        shaped: Whether a wrapper may have changed the reward.
        known: The metrics that may be read without training.
        budget: The search's limits by name, such as "cost", if they are known.
    """

    space: "Space"
    goal: Goal = field(default_factory=Goal)
    reduction: str = "bandit"  # Also for any other reduction in which one action sets every choice.
    max_steps: int = 1
    preset: str = "default"
    source: dict[str, Any] = field(default_factory=dict)
    queries: int | None = None
    shaped: bool = False
    known: "Known | None" = None
    budget: Mapping[str, float] = field(default_factory=dict)

    @property
    def minimise(self) -> bool:
        """Whether `info["score"]` is better when lower. A reward never is."""
        return self.goal.minimise
