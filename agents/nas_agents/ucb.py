"""A one-line rule on the candidates of LearnToSearch-v1: the control for a policy trained there.

next trial = the candidate with the highest  prediction + 3 standard deviations
"""

from collections.abc import Sequence
from dataclasses import dataclass

from nas_agents.base import Problem
from nas_agents.meta.choosing import Choosing, ChoosingAgent
from nas_agents.proposing import Proposer
from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.meta.features import MAX_CANDIDATES, PREDICTION, UNCERTAINTY


class UCB(ChoosingAgent["UCB.Settings"]):
    """An upper confidence bound, on the Gaussian process and the candidates that `meta-rl` has."""

    name = "ucb"

    @dataclass(frozen=True)
    class Settings:
        candidates: int = 48  # Scored for each proposal.
        deviations: float = 3.0  # Added to the prediction.

        def __post_init__(self) -> None:
            checks.integer("candidates", self.candidates, 2, MAX_CANDIDATES)
            checks.positive("deviations", self.deviations)

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "UCB.Settings"
    ) -> Proposer:
        # One column spans eight standard deviations of the scores, and the other two.
        weight = settings.deviations / 4

        def act(features: Array, rows: Array) -> Array:
            bounds = features[..., PREDICTION] + weight * features[..., UNCERTAINTY]
            actions: Array = bounds.argmax(1)
            return actions

        return Choosing(problem.space, seeds, act, 1, settings.candidates, shuffled=False)
