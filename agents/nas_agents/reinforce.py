"""REINFORCE with a moving-average baseline (reductions paper, A.1). After each episode:

advantage = reward - baseline
baseline += (1 - inertia) * advantage
weights  += learning_rate * gradient of (advantage * log p(actions) + entropy * H(p) - l2 * |w|²/2)

With the RNN controller, this is the Evo-NAS paper's neural agent trained by REINFORCE.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import flatdim

from nas_agents.base import DISCRETE_REDUCTIONS, Envs, Problem, problem_of, search_of
from nas_agents.neural.controller import Controller, ControllerSettings, controllers_that_fit
from nas_agents.neural.learning import Baseline, searches_that_fit
from nas_agents.neural.logits import LogitPolicy
from nas_agents.neural.ordered import BINS, binned, rounded, shortness
from nas_agents.neural.step_policy import StepPolicy, size_of
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.stepping import play
from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array
from nas_gym.space import Space

BANDIT_POLICIES = ("independent", "latent", "rnn")
STEP_POLICIES = ("affine", "mlp")


@dataclass(frozen=True)
class ReinforceSettings(ControllerSettings):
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


def _policies(default: str, rnn_rate: float = 5e-4, paper: bool = False) -> dict[str, Any]:
    """Return the settings of each policy, with the bandit's default first.

    The reductions paper's weights (A.3) suit the size of its own rewards alone, so elsewhere
    advantages are scaled. Under Adam, its learning rate gets every sequential search stuck.
    """
    bandit = {"learning_rate": 0.003, "l2": 1e-2, "entropy": 1e-2, "scale": not paper}
    steps = bandit | {"l2": 1e-4, "entropy": 1e-3, "optimizer": "sgd" if paper else "adam"}
    rows = {
        "independent": bandit | {"learning_rate": 0.01},
        "latent": bandit,
        "rnn": {"learning_rate": rnn_rate, "entropy": 0.1, "scale": True},  # Evo-NAS paper, 5.1.
        "affine": steps,
        "mlp": steps,
    }
    return {default: rows[default]} | rows


class Reinforce(ProposingAgent[ReinforceSettings]):
    """Policy gradient, in any discrete reduction."""

    name = "reinforce"
    reductions = DISCRETE_REDUCTIONS
    keeps_arrays = False
    Settings = ReinforceSettings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": _policies("independent"),
        "reductions": _policies("independent", paper=True),
        "evo-nas-count": _policies("rnn"),
        "evo-nas-text": _policies("rnn", rnn_rate=1e-4),
    }

    def _read_preset(self, preset: Mapping[str, Any], problem: Problem) -> Mapping[str, Any]:
        accepted = BANDIT_POLICIES if problem.reduction == "bandit" else STEP_POLICIES
        policy = self._given.get("policy", next(name for name in preset if name in accepted))
        if policy not in accepted:
            raise ArgumentError(
                f"reinforce with policy={policy} cannot act in the {problem.reduction} reduction; "
                f"there, policy is one of {', '.join(accepted)}"
            )
        row = {"policy": policy, **preset[policy]}
        if self._preset(problem) == "default" and policy in BANDIT_POLICIES:
            row["bins"] = BINS
            if policy == "independent":  # The L2 term keeps so fast a policy from collapsing.
                rate = rounded(0.6 * shortness(problem) ** 0.5, row["learning_rate"])
                row |= {"learning_rate": rate, "l2": 0.03, "inertia": 0.8}
        return row

    def searches_at_once(self, env: Any) -> int:
        settings = self.settings(env)
        problem = problem_of(env)
        if settings.policy == "rnn":
            return controllers_that_fit(problem.space, settings.hidden)
        if settings.policy in BANDIT_POLICIES:
            size = (settings.latent + 1) * int(problem.space.offsets[-1])
            return min(256, searches_that_fit(size))
        size = size_of(*_shape(env), _hidden(settings), problem.max_steps)
        return min(128, searches_that_fit(size))

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: ReinforceSettings
    ) -> Proposer:
        def trainer(space: Space) -> Proposer:
            policy: Controller | LogitPolicy
            if settings.policy == "rnn":
                policy = Controller(space, seeds, settings)
            elif settings.policy == "latent":
                policy = LogitPolicy(space, seeds, settings, settings.latent, settings.latent_bias)
            else:
                policy = LogitPolicy(space, seeds, settings)
            return PolicyGradientTrainer(policy, Baseline(len(seeds), settings))

        return binned(problem.space, settings.bins, seeds, trainer)

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        settings = self.settings(envs)
        problem = problem_of(envs)
        if problem.reduction == "bandit":
            super().search_batch(envs, seeds)
            return
        features, actions = _shape(envs)
        hidden = _hidden(settings)
        policy = StepPolicy(features, actions, problem.max_steps, seeds, settings, hidden)
        baseline = Baseline(len(seeds), settings)
        every_action = np.ones((len(seeds), actions), np.int8)

        def unmasked(active: Array, observation: Array, _: Array) -> Array:
            return policy.act(active, observation, every_action)

        def learn(ended: Array, reward: Array, info: dict[str, Any]) -> None:
            policy.reinforce(ended, *baseline.advantages(reward, info))

        play(envs, search_of(envs), seeds, policy.act if settings.mask else unmasked, learn)


def _hidden(settings: ReinforceSettings) -> int:
    return settings.hidden if settings.policy == "mlp" else 0


def _shape(env: Any) -> tuple[int, int]:
    """Count the numbers in one observation, and the actions."""
    if hasattr(env, "num_envs"):
        return flatdim(env.single_observation_space), int(env.single_action_space.n)
    return flatdim(env.observation_space), int(env.action_space.n)


class PolicyGradientTrainer(Proposer):
    def __init__(self, policy: Controller | LogitPolicy, baseline: Baseline) -> None:
        self._policy = policy
        self._baseline = baseline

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
