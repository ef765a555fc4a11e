"""Stable-Baselines3's PPO, with action masks where the reduction has them.

After about one episode in each of `episodes` environments, `epochs` steps up the mean of
min(r * advantage, clip(r, 1 - clip_range, 1 + clip_range) * advantage) + entropy * H(p),
where r is an action's probability now, over its probability when it was taken.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from nas_agents.base import Envs, VectorAgent, problem_of, search_of
from nas_gym._core import checks
from nas_gym.errors import require_extra


@dataclass(frozen=True)
class PPOSettings:
    learning_rate: float = 3e-3
    entropy: float = 0.02
    episodes: int = 32  # Run side by side; each update follows about one episode of each.
    epochs: int = 4
    hidden: int = 64  # Units in each of the two layers.
    clip_range: float = 0.2

    def __post_init__(self) -> None:
        checks.positive("learning_rate", self.learning_rate)
        checks.number("entropy", self.entropy)
        checks.integer("episodes", self.episodes, 2, 4096)
        checks.integer("epochs", self.epochs, 1, 1000)
        checks.integer("hidden", self.hidden, 1, 1024)
        checks.positive("clip_range", self.clip_range)


class PPO(VectorAgent[PPOSettings]):
    """Proximal policy optimisation, from Stable-Baselines3 (the sb3 extra)."""

    name = "ppo"
    Settings = PPOSettings

    def searches_at_once(self, env: Any) -> int:
        require_extra("the agent ppo", "sb3", "stable_baselines3", "sb3_contrib")
        return 1

    def episodes_at_once(self, env: Any) -> int:
        return int(self.settings(env).episodes)

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        import stable_baselines3
        from sb3_contrib import MaskablePPO
        from stable_baselines3.common.logger import Logger

        from nas_gym.sb3 import SearchVecEnv, StopOnSearchEnd

        class SeededByRow(SearchVecEnv):
            def _seed(self) -> Any:
                return self._seeds if None not in self._seeds else None

        settings, problem = self.settings(envs), problem_of(envs)
        (seed,) = seeds
        search_of(envs).train_in_full()
        # Fewer environments than `episodes` take turns.
        steps = min(problem.max_steps, 64) * -(-settings.episodes // envs.num_envs)
        algorithm: Any = stable_baselines3.PPO if problem.reduction == "bandit" else MaskablePPO
        with _isolated():
            model = algorithm(
                "MultiInputPolicy" if isinstance(envs.observation_space, Dict) else "MlpPolicy",
                SeededByRow(envs),
                learning_rate=settings.learning_rate,
                n_steps=steps,
                batch_size=steps * envs.num_envs,
                n_epochs=settings.epochs,
                gamma=1.0,
                gae_lambda=1.0,
                clip_range=settings.clip_range,
                ent_coef=settings.entropy,
                policy_kwargs={"net_arch": [settings.hidden] * 2},
                # Environment i gets this plus i, so consecutive seeds would share start states.
                seed=int(np.random.SeedSequence(seed).generate_state(1)[0]),
                device="cpu",
            )
            model.set_logger(Logger(None, []))
            model.learn(checks.MAX_SEED, callback=StopOnSearchEnd())


@contextmanager
def _isolated() -> Iterator[None]:
    """One thread, which suits so small a network, and the global generators put back after."""
    import torch

    threads, states = torch.get_num_threads(), (random.getstate(), np.random.get_state())  # noqa: NPY002
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
