"""Stable-Baselines3's PPO, with action masks where the reduction has them.

After about one episode in each of `episodes` environments, `epochs` steps up the mean of
min(r * advantage, clip(r, 1 - clip_range, 1 + clip_range) * advantage) + entropy * H(p),
where r is an action's probability now, over its probability when it was taken.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Dict

from nas_agents.base import Envs, Problem, VectorAgent, problem_of, search_of
from nas_agents.neural.ordered import BINS, Bins, rounded, shortness
from nas_gym import checks
from nas_gym.errors import require_extra
from nas_gym.trials.settings import GENERATORS, kept, on_cpu


@dataclass(frozen=True)
class PPOSettings:
    learning_rate: float = 3e-3
    entropy: float = 0.02
    l2: float = 0.0  # The loss gains l2 / 2 times the sum of the squared weights.
    episodes: int = 32  # Run side by side; each update follows about one episode of each.
    epochs: int = 4
    hidden: int = 64  # Units in each of the two layers. With 0, the policy is linear.
    clip_range: float = 0.2
    bins: int = 0  # The parts that an ordered choice is cut into. With 0, order is not used.

    def __post_init__(self) -> None:
        checks.positive("learning_rate", self.learning_rate)
        checks.number("entropy", self.entropy)
        checks.number("l2", self.l2, 0, 1000)
        checks.integer("episodes", self.episodes, 2, 4096)
        checks.integer("epochs", self.epochs, 1, 1000)
        checks.integer("hidden", self.hidden, 0, 1024)
        checks.positive("clip_range", self.clip_range)
        checks.integer("bins", self.bins, 0, 4096)


class PPO(VectorAgent[PPOSettings]):
    """Proximal policy optimisation, from Stable-Baselines3 (the sb3 extra)."""

    name = "ppo"
    Settings = PPOSettings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {} for name in ("default", "reductions", "evo-nas-count", "evo-nas-text")
    }

    def _read_preset(self, preset: Mapping[str, Any], problem: Problem) -> Mapping[str, Any]:
        if self._preset(problem) != "default" or problem.reduction != "bandit":
            return preset
        # Few, large steps. The L2 term keeps them from collapsing onto one architecture.
        pace = shortness(problem) ** 0.5
        return {
            "learning_rate": rounded(0.15 * pace, PPOSettings.learning_rate),
            "entropy": 0.1,
            "l2": 0.02,
            "episodes": min(round(4 / pace), PPOSettings.episodes),
            "epochs": 2,
            "hidden": 0,
            "clip_range": 1.0,
            "bins": BINS,
        }

    def searches_at_once(self, env: Any) -> int:
        require_extra("the agent ppo", "sb3", "stable_baselines3", "sb3_contrib")
        return 1

    def episodes_at_once(self, env: Any) -> int:
        return int(self.settings(env).episodes)

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        import stable_baselines3
        from sb3_contrib import MaskablePPO
        from stable_baselines3.common.logger import Logger

        from nas_agents.neural.sb3_parts import InBins, Repaired, SeededByRow, share_logits
        from nas_gym.sb3 import StopOnSearchEnd

        settings = self.settings(envs)
        problem = problem_of(envs)
        (seed,) = seeds
        search_of(envs).train_in_full()
        # Fewer environments than `episodes` take turns.
        steps = min(problem.max_steps, 64) * -(-settings.episodes // envs.num_envs)
        one_step = problem.reduction in ("bandit", "box")
        algorithm: Any = stable_baselines3.PPO if one_step else MaskablePPO
        if one_step and problem.space.has_masks:
            envs = Repaired(envs, problem.space, seed)
        ordered = problem.reduction == "bandit" and settings.bins > 0
        bins = Bins(problem.space, settings.bins, [seed])
        # A bandit's value cancels out, and a linear critic's error would swamp the gradient.
        needs_no_critic = problem.reduction == "bandit" and not settings.hidden
        with _isolated():
            with on_cpu():  # Not while it learns, since trials have their caller's default device.
                model = algorithm(
                    "MultiInputPolicy" if isinstance(envs.observation_space, Dict) else "MlpPolicy",
                    SeededByRow(InBins(envs, bins) if ordered else envs),
                    learning_rate=settings.learning_rate,
                    n_steps=steps,
                    batch_size=steps * envs.num_envs,
                    n_epochs=settings.epochs,
                    gamma=1.0,
                    gae_lambda=1.0,
                    clip_range=settings.clip_range,
                    ent_coef=settings.entropy,
                    vf_coef=0.0 if needs_no_critic else 0.5,
                    policy_kwargs={
                        "net_arch": [settings.hidden] * 2 if settings.hidden else [],
                        "optimizer_kwargs": {"eps": 1e-5, "weight_decay": settings.l2},
                    },
                    # Environment i gets this plus i, so consecutive seeds would share start states.
                    seed=int(np.random.SeedSequence(seed).generate_state(1)[0]),
                    device="cpu",
                )
                if ordered:
                    share_logits(model.policy, bins.space, settings.bins)
            model.set_logger(Logger(None, []))
            model.learn(checks.MAX_SEED, callback=StopOnSearchEnd())


@contextmanager
def _isolated() -> Iterator[None]:
    """Use one thread, which suits so small a network, and put the global generators back."""
    import torch

    with kept("PyTorch threads", *GENERATORS):
        torch.set_num_threads(1)
        yield
