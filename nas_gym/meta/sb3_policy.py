"""A Stable-Baselines3 policy for LearnToSearch-v1, whose weights are shared between candidates."""

from typing import Any

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from nas_gym.errors import ArgumentError

_GAIN = 6  # Features vary by a sixth of their range or so.


class _Networks(nn.Module):
    """The actor gives each candidate a logit. The critic sees their mean and highest features."""

    def __init__(self, candidates: int, features: int, hidden: int) -> None:
        super().__init__()
        self._shape = (candidates, features)
        self.latent_dim_pi = candidates
        self.latent_dim_vf = hidden
        self.actor = nn.Sequential(*_layers(features, hidden), nn.Linear(hidden, 1))
        self.critic = nn.Sequential(*_layers(2 * features, hidden))

    def _rows(self, flat: Tensor) -> Tensor:
        return _GAIN * (flat.reshape(-1, *self._shape) - 0.5)

    def forward_actor(self, flat: Tensor) -> Tensor:
        logits: Tensor = 4 * self.actor(self._rows(flat))[..., 0]
        return logits

    def forward_critic(self, flat: Tensor) -> Tensor:
        rows = self._rows(flat)
        latent: Tensor = self.critic(torch.cat([rows.mean(1), rows.amax(1)], 1))
        return latent

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(flat), self.forward_critic(flat)


def _layers(inputs: int, hidden: int) -> list[nn.Module]:
    return [nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]


class CandidatePolicy(ActorCriticPolicy):
    """One small network scores every candidate, so that their order does not matter.

        PPO(CandidatePolicy, SearchVecEnv(gymnasium.make_vec("LearnToSearch-v1", 64)))

    Args:
        observation_space: That of LearnToSearch-v1. Stable-Baselines3 passes it.
        *others: The further arguments of an `ActorCriticPolicy`.
        **named: The same, by name.
        hidden: The units of each of its two layers. Give it in `policy_kwargs`.
    """

    def __init__(
        self, observation_space: Any, *others: Any, hidden: int = 32, **named: Any
    ) -> None:
        if not isinstance(observation_space, Box) or len(observation_space.shape) != 2:
            raise ArgumentError("CandidatePolicy needs LearnToSearch-v1's default observation")
        self._sizes = (*observation_space.shape, hidden)
        super().__init__(observation_space, *others, **{"ortho_init": False, **named})

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = _Networks(*self._sizes)  # type: ignore[assignment]

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # The usual layer would mix the candidates' logits.
        self.optimizer.param_groups[0]["params"] = list(self.parameters())

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"hidden": self._sizes[-1]}
