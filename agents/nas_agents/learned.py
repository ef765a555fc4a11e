"""A search policy that was trained by reinforcement learning on other data sets.

    next trial = the candidate a with the highest  sum over k of weight[k](trial) * feature[k](a)

The features (transfer/policy.py) come from a model of this search (transfer/prior.py), and the
weights from transfer/reinforcement.py. `bayes` stands by in case the past misleads.
"""

from collections.abc import Sequence
from functools import partial

from nas_agents.base import Problem
from nas_agents.bayes import Bayes
from nas_agents.proposing import Proposer
from nas_agents.transfer.folder import PastSettings, TrainedAgent, load
from nas_agents.transfer.guided import Guided
from nas_agents.transfer.policy import choose
from nas_gym import ArgumentError


class Learned(TrainedAgent):
    """A policy that `nas-gym train` trained by reinforcement learning on other data sets."""

    name = "learned"

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: PastSettings) -> Proposer:
        trained = load(self.name, settings.trained)
        if trained.policy is None:
            raise ArgumentError(f"{trained.folder} has no policy: train with --agent learned")

        def plain(seed: int) -> Proposer:
            return Bayes().proposer(problem, [seed], Bayes.Settings())

        return Guided(trained, problem.space, seeds, partial(choose, trained.policy[None]), plain)
