"""Random search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.base import Agent, Envs, base_of
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.space import Space


class RandomSearch(ProposingAgent):
    """Uniform architectures in the bandit reduction; uniform unmasked actions in the others."""

    name = "random"
    reductions = Agent.reductions

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        return _Uniform(space, seed_streams(seeds, "policy"))

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        if base_of(envs).reduction == "bandit":
            super().search_batch(envs, seeds)
            return
        streams = seed_streams(seeds, "policy")
        _, info = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        actions, stopped = np.zeros(len(seeds), np.int64), np.zeros(len(seeds), np.bool_)
        while not stopped.all():
            _pick_unmasked(stopped, info["action_mask"], streams, actions)
            _, _, _, stopped, info = envs.step(actions)


class _Uniform(Proposer):
    def __init__(self, space: Space, streams: Array) -> None:
        self._space, self._streams = space, streams
        self._choices = np.zeros((len(streams), len(space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        self._space.sample(self._streams, active, self._choices)
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        """Random search learns nothing."""


@kernel
def _pick_unmasked(stopped: Array, mask: Array, streams: Array, actions: Array) -> None:
    for row in range(len(stopped)):
        while not stopped[row]:
            actions[row] = below(streams, row, mask.shape[1])
            if mask[row, actions[row]]:
                break
