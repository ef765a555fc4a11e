"""For agents that step an environment themselves."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from nas_gym.episodes.view import each
from nas_gym.kernels.jit import Array
from nas_gym.search.search import Search


class OneRow(VectorWrapper):
    """A single environment as a batch of one. Unlike `SyncVectorEnv`, it has the native `info`."""

    num_envs = 1
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env: Any = env
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space)
        self.action_space = batch_space(env.action_space)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed[0] if isinstance(seed, list) else seed)
        return each(observation, _row), _rows(info)

    def step(self, actions: Any) -> Any:
        observation, reward, terminated, truncated, single = self.env.step(actions[0])
        info = _rows(single)
        if terminated := terminated or truncated:
            info |= {"final_info": info.copy(), "final_obs": [observation]}
            observation, first = self.env.reset()
            info |= _rows({key: first[key] for key in first.keys() & {"action_mask"}})
        return each(observation, _row), *map(_row, (float(reward), terminated, truncated)), info

    def action_masks(self) -> Any:
        return _row(self.env.get_wrapper_attr("action_masks")())

    def __del__(self) -> None:
        """The environment is the caller's to close."""


def _row(value: Any) -> Any:
    return np.array([value])


def _rows(info: dict[str, Any]) -> dict[str, Any]:
    return {key: _row(value) for key, value in info.items()}


def play(
    envs: VectorEnv[Any, Any, Any],
    search: Search,
    seeds: Sequence[int],
    act: Callable[[Array, Any, Array], Array],
    learn: Callable[[Array, Array, dict[str, Any]], None],
) -> None:
    """Step until every search stops. `act` gets the active rows, the observations and the masks.
    `learn` gets the rows whose episodes ended, their rewards, and `info`."""
    search.train_in_full()
    observation, info = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
    while not search.stopped:
        actions = act(search.active, observation, info["action_mask"])
        observation, reward, ended, _, info = envs.step(actions)
        if "final_obs" in info and np.count_nonzero(ended):
            learn(ended, reward, info)
