"""REINFORCE with a moving-average baseline: one gradient step per episode (reductions paper, A.1).

With the RNN controller, this is the Evo-NAS paper's neural agent trained by REINFORCE.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents.base import Agent, Envs, base_of
from nas_agents.parts.controller import Controller, ControllerSettings, controllers_that_fit
from nas_agents.parts.learning import Baseline, searches_that_fit
from nas_agents.parts.logits import LogitPolicy
from nas_agents.parts.step_policy import StepPolicy, size_of
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array
from nas_gym.space import Space

BANDIT_POLICIES = ("independent", "latent", "rnn")
STEP_POLICIES = ("affine", "mlp")


class Reinforce(ProposingAgent):
    """Policy gradient, in any reduction."""

    name = "reinforce"
    reductions = Agent.reductions

    @dataclass(frozen=True)
    class Settings(ControllerSettings):
        policy: str = "independent"
        latent: int = 16  # Size of the latent code.
        latent_bias: bool = False  # The paper's latent map is linear, not affine (B.1).
        mask: bool = True  # Whether a sequential policy keeps to the unmasked actions.

        def __post_init__(self) -> None:
            super().__post_init__()
            checks.one_of("policy", self.policy, BANDIT_POLICIES + STEP_POLICIES)
            checks.integer("latent", self.latent, 1, 1024)
            checks.flag("latent_bias", self.latent_bias)
            checks.flag("mask", self.mask)

    def _defaults(self, base: Any) -> dict[str, Any]:
        bandit = base.reduction == "bandit"
        of_evo_nas = base.task_name in ("count", "text")
        usual = ("rnn" if of_evo_nas else "independent") if bandit else "affine"
        policy = self._given.get("policy", usual)
        accepted = BANDIT_POLICIES if bandit else STEP_POLICIES
        if policy not in accepted:
            raise ArgumentError(
                f"reinforce with policy={policy} cannot act in the {base.reduction} reduction; "
                f"there, policy is one of {', '.join(accepted)}"
            )
        if policy == "rnn":  # Evo-NAS paper, 5.1 and Figure 4.
            rate = 1e-4 if base.task_name == "text" else 5e-4
            return {"policy": policy, "learning_rate": rate, "entropy": 0.1, "scale": True}
        l2, entropy = (1e-2, 1e-2) if bandit else (1e-4, 1e-3)  # Reductions paper, A.3.
        paper = base.task_name == "nb101"
        return {
            "policy": policy,
            "learning_rate": 0.01 if policy == "independent" else 0.003,
            "l2": l2,
            "entropy": entropy,
            # Under Adam, the paper's learning rate gets every sequential search stuck.
            "optimizer": "sgd" if paper and not bandit else "adam",
            "scale": not paper,  # The two weights suit the size of that paper's rewards alone.
        }

    def searches_at_once(self, env: Any) -> int:
        settings, base = self.settings(env), base_of(env)
        if settings.policy == "rnn":
            return controllers_that_fit(base.search_space, settings.hidden)
        if settings.policy in BANDIT_POLICIES:
            size = (settings.latent + 1) * int(base.search_space.offsets[-1])
            return min(256, searches_that_fit(size))
        hidden = settings.hidden * (settings.policy == "mlp")
        features, actions = env.observation_space.shape[0], int(env.action_space.n)
        return min(128, searches_that_fit(size_of(features, actions, hidden, base.max_steps)))

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        policy: Controller | LogitPolicy
        if settings.policy == "rnn":
            policy = Controller(space, seeds, settings)
        elif settings.policy == "latent":
            policy = LogitPolicy(space, seeds, settings, settings.latent, settings.latent_bias)
        else:
            policy = LogitPolicy(space, seeds, settings)
        return PolicyGradientTrainer(policy, Baseline(len(seeds), settings))

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        if base_of(envs).reduction == "bandit":
            super().search_batch(envs, seeds)
        else:
            _act_until_stopped(envs, seeds, self.settings(envs))


class PolicyGradientTrainer(Proposer):
    def __init__(self, policy: Controller | LogitPolicy, baseline: Baseline) -> None:
        self._policy, self._baseline = policy, baseline

    def ask(self, active: Array) -> Array:
        return self._policy.sample(active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        rows, advantage = self._baseline.advantages(reward, info)
        self._policy.reinforce(rows, info["choices"], advantage)

    def note(self) -> Array | None:
        return self._policy.code.copy() if isinstance(self._policy, LogitPolicy) else None

    def recall(self, note: Array | None) -> None:
        if isinstance(self._policy, LogitPolicy):
            self._policy.go_back_to(self._policy.code if note is None else note)


def _act_until_stopped(envs: Envs, seeds: Sequence[int], settings: Reinforce.Settings) -> None:
    baseline = Baseline(len(seeds), settings)
    observation, info = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
    every_action = np.ones_like(info["action_mask"])
    features, actions = observation.shape[1], every_action.shape[1]
    hidden = settings.hidden * (settings.policy == "mlp")
    policy = StepPolicy(features, actions, base_of(envs).max_steps, seeds, settings, hidden)
    active = np.ones(len(seeds), np.bool_)
    while True:
        mask = info["action_mask"] if settings.mask else every_action
        observation, reward, ended, stopped, info = envs.step(policy.act(active, observation, mask))
        if np.count_nonzero(ended):
            policy.reinforce(ended, *baseline.advantages(reward, info))
            active = ~stopped
            if not np.count_nonzero(active):
                return
