"""Random search: each proposal, or each action, is a uniform draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.wrappers.vector import TransformAction

from nas_agents.base import EVERY_REDUCTION, Envs, Problem, problem_of, search_of
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.stepping import play
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space


class RandomSearch(ProposingAgent[object]):
    """Uniform architectures in one-step reductions; uniform unmasked actions in the others."""

    name = "random"
    reductions = EVERY_REDUCTION
    keeps_arrays = False

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        return _Uniform(problem.space, seed_streams(seeds, "policy"))

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        problem = problem_of(envs)
        if problem.reduction == "bandit":
            super().search_batch(envs, seeds)
            return
        if problem.reduction == "box":
            sizes = problem.space.sizes
            super().search_batch(TransformAction(envs, lambda a: (2 * a + 1) / sizes - 1), seeds)
            return
        streams = seed_streams(seeds, "policy")
        actions = np.zeros(len(seeds), np.int64)

        def act(active: Array, observation: Array, mask: Array) -> Array:
            _pick_unmasked(active, mask, streams, actions)
            return actions

        play(envs, search_of(envs), seeds, act, lambda *_: None)


class _Uniform(Proposer):
    def __init__(self, space: Space, streams: Array) -> None:
        self._space = space
        self._streams = streams
        self._choices = np.zeros((len(streams), len(space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        self._space.sample(self._streams, active, self._choices)
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        """Random search learns nothing."""


@kernel
def _pick_unmasked(active: Array, mask: Array, streams: Array, actions: Array) -> None:
    for row in range(len(active)):
        while active[row]:
            actions[row] = below(streams, row, mask.shape[1])
            if mask[row, actions[row]]:
                break
