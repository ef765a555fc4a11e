"""A rule on a Gaussian process, learnt by reinforcement learning on made-up tasks alone.

    next trial = the candidate with the highest  network(its features)

Candidates and features are those of LearnToSearch-v1, and mean the same in any space. The weights
come with the package; meta/training.py makes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nas_agents.base import Problem
from nas_agents.meta.choosing import Choosing, ChoosingAgent
from nas_agents.meta.network import Network
from nas_agents.proposing import Proposer
from nas_agents.transfer.folder import check_setting
from nas_gym import checks
from nas_gym.meta.features import MAX_CANDIDATES


class MetaRL(ChoosingAgent["MetaRL.Settings"]):
    """A learnt rule that picks among a Gaussian process's candidates. It needs no setting."""

    name = "meta-rl"

    @dataclass(frozen=True)
    class Settings:
        candidates: int = 48  # Scored by the network for each proposal.
        weights: str | None = None  # A folder made by nas-gym train, in place of those shipped.

        def __post_init__(self) -> None:
            checks.integer("candidates", self.candidates, 2, MAX_CANDIDATES)
            check_setting(self.weights, "weights")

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
