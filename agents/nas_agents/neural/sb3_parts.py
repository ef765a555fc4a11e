"""What `ppo` adds to Stable-Baselines3: seeds by row, and the space's order and masks."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import MultiDiscrete
from gymnasium.vector import VectorActionWrapper
from gymnasium.vector.utils import batch_space

from nas_agents.neural.ordered import Bins, ordered_choices, share_with_neighbours
from nas_agents.proposing.proposer import repaired
from nas_gym.sb3 import SearchVecEnv
from nas_gym.space import Space


class SeededByRow(SearchVecEnv):
    """Gives each environment the seed that Stable-Baselines3 has for it."""

    def _seed(self) -> Any:
        return self._seeds if None not in self._seeds else None


class InBins(VectorActionWrapper):
    """An action picks a bin of each ordered choice. The rows share one search, and one stream."""

    def __init__(self, envs: Any, bins: Bins) -> None:
        super().__init__(envs)
        self._bins = bins
        self.single_action_space = MultiDiscrete(bins.space.sizes)
        self.action_space = batch_space(self.single_action_space, envs.num_envs)

    def actions(self, actions: Any) -> Any:
        one = np.ones(1, np.bool_)
        return np.concatenate([self._bins.values(action[None], one) for action in actions])


class Repaired(VectorActionWrapper):
    """Holds the actions of the bandit and box reductions to the space's masks."""

    def __init__(self, envs: Any, space: Space, seed: int) -> None:
        super().__init__(envs)
        self._space = space
        self._streams = np.random.SeedSequence([seed, 7]).generate_state(envs.num_envs, np.uint64)

    def actions(self, actions: Any) -> Any:
        rows = np.ones(len(actions), np.bool_)
        if isinstance(self.single_action_space, MultiDiscrete):
            return repaired(self._space, self._streams, actions, rows)
        sizes = self._space.sizes
        choices = np.minimum((actions.clip(-1, 1) + 1) / 2 * sizes, sizes - 1)
        return (2 * repaired(self._space, self._streams, choices, rows) + 1) / sizes - 1


def share_logits(policy: Any, space: Space, bins: int) -> None:
    """Make each logit of an ordered choice a mean of the network's outputs around it."""
    shares = np.eye(space.offsets[-1], dtype=np.float32)
    for c in np.flatnonzero(ordered_choices(space, bins)):
        start, end = space.offsets[c : c + 2]
        for row in shares[start:end, start:end]:
            share_with_neighbours(row)
    matrix = torch.from_numpy(shares)
    policy.action_net.register_forward_hook(lambda _, __, outputs: outputs @ matrix)
