"""How a trained folder enters an agent."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nas_agents.base import Problem
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.transfer import folder
from nas_agents.transfer.guided import Guided, most_improvement


@dataclass(frozen=True)
class TrainedSettings:
    trained: str | None = None  # A folder made by nas-gym train.

    def __post_init__(self) -> None:
        folder.check_setting(self.trained)


class TrainedAgent(ProposingAgent[TrainedSettings]):
    """The base of the agents that can do nothing without a trained folder."""

    Settings = TrainedSettings
    needs_training = True

    @abstractmethod
    def _proposer(
        self, trained: folder.Trained, problem: Problem, seeds: Sequence[int]
    ) -> Proposer: ...

    def searches_at_once(self, env: Any) -> int:
        return 16

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: TrainedSettings
    ) -> Proposer:
        return self._proposer(folder.load(self.name, settings.trained), problem, seeds)

    def notes(self, problem: Problem) -> dict[str, Any]:
        return folder.notes(self.name, self._given.get("trained"), problem)


def with_prior(
    trained: str, problem: Problem, seeds: Sequence[int], plain: Callable[[int], Proposer]
) -> Proposer:
    """What `bayes` proposes when it has a trained folder: the most expected improvement."""
    return Guided(folder.load("bayes", trained), problem.space, seeds, most_improvement, plain)
