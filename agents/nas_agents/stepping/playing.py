"""The loop of an agent that takes many steps to build an architecture."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nas_agents.base import Envs, search_of
from nas_gym.kernels.jit import Array


def play(
    envs: Envs,
    seeds: Sequence[int],
    act: Callable[[Array, Any, Array], Array],
    learn: Callable[[Array, Array, dict[str, Any]], None],
) -> None:
    """Until every search has stopped. `act` gets the active rows, the observations and the masks.
    `learn` gets the rows whose episodes ended, their rewards, and `info`."""
    search = search_of(envs)
    search.train_in_full()
    observation, info = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
    while not search.stopped:
        actions = act(search.active, observation, info["action_mask"])
        observation, reward, ended, _, info = envs.step(actions)
        if "final_obs" in info and np.count_nonzero(ended):
            learn(ended, reward, info)
