"""A search policy that was trained by reinforcement learning, on made-up tasks alone.

    next trial = the candidate with the highest  network(its features)

Candidates and features are those of LearnToSearch-v1, and mean the same in any space. The weights
come with the package; meta/training.py makes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nas_agents.base import Problem, problem_of
from nas_agents.meta.choosing import Choosing
from nas_agents.meta.network import Network
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.transfer.folder import check_setting
from nas_gym import checks
from nas_gym.meta.features import MAX_CANDIDATES


class MetaRL(ProposingAgent["MetaRL.Settings"]):
    """A policy that learnt to search on made-up tasks, and needs no past data and no setting."""

    name = "meta-rl"
    keeps_arrays = False

    @dataclass(frozen=True)
    class Settings:
        candidates: int = 48  # Scored by the network for each proposal.
        weights: str | None = None  # A folder made by nas-gym train, in place of those shipped.

        def __post_init__(self) -> None:
            checks.integer("candidates", self.candidates, 2, MAX_CANDIDATES)
            check_setting(self.weights, "weights")

    def searches_at_once(self, env: Any) -> int:
        return max(1, min(128, 4096 // len(problem_of(env).space.sizes)))

    def notes(self, problem: Problem) -> dict[str, Any]:
        return {
            "trained_checksum": Network.load(self._given.get("weights")).checksum,
            "trained_on_this": problem.source.get("task") == "generated",
        }

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "MetaRL.Settings"
    ) -> Proposer:
        network = Network.load(settings.weights)
        # The network scores each candidate alone, so their order need not be hidden from it.
        return Choosing(problem.space, seeds, network, 1, settings.candidates, shuffled=False)
