"""What each reduction of LearnToSearch-v1 gives to a policy that has learnt nothing."""

from collections.abc import Sequence

import numpy as np

from nas_agents.base import Problem
from nas_agents.meta.choosing import Choosing, ChoosingAgent
from nas_agents.meta.editing import EditingAgent
from nas_agents.meta.editor_network import EditorNetwork, Policy
from nas_agents.meta_editor import TEMPERATURE
from nas_agents.meta_rl import MetaRL
from nas_agents.proposing import Proposer
from nas_gym.meta.editor import Editor

_CANDIDATES = MetaRL.Settings().candidates


class UniformEditor(EditingAgent[object]):
    """Takes each parent, and then each edit, with the same probability."""

    def policy(self, editor: Editor, seeds: Sequence[int], settings: object) -> Policy:
        network = EditorNetwork.untrained(0)
        network.weights[:] = 0
        return Policy(network, editor, seeds)


class UntrainedEditor(EditingAgent[object]):
    """`meta-editor` as it was before its training."""

    def policy(self, editor: Editor, seeds: Sequence[int], settings: object) -> Policy:
        return Policy(EditorNetwork.untrained(0), editor, seeds, TEMPERATURE)


class UniformCandidate(ChoosingAgent[object]):
    """Takes the first candidate, which is a uniform one, since they are shuffled."""

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        first = np.zeros(len(seeds), np.int64)
        return Choosing(problem.space, seeds, lambda *_: first, 1, _CANDIDATES)


class UntrainedCandidate(ChoosingAgent[object]):
    """`meta-rl` as it was before its training, which needs PyTorch."""

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        from nas_agents.meta import training

        network, _ = next(training.train(0, 0))
        return Choosing(problem.space, seeds, network, 1, _CANDIDATES, shuffled=False)
