"""Random search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_agents.base import Envs, VectorAgent, base_of, propose_until_stopped
from nas_gym.jit import Array, kernel
from nas_gym.space import Space
from nas_gym.streams import below, seed_streams


class RandomSearch(VectorAgent):
    """Uniform architectures in the bandit reduction; uniform unmasked actions in the others."""

    name = "random"

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        base, streams = base_of(envs), seed_streams(seeds, "policy")
        if base.reduction == "bandit":
            propose_until_stopped(envs, seeds, _Uniform(base.search_space, streams))
            return
        _, info = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        actions, stopped = np.zeros(len(seeds), np.int64), np.zeros(len(seeds), np.bool_)
        while not stopped.all():
            _pick_unmasked(stopped, info["action_mask"], streams, actions)
            _, _, _, stopped, info = envs.step(actions)


class _Uniform:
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
