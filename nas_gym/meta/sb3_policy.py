"""A Stable-Baselines3 policy for LearnToSearch-v1, whose weights are shared between candidates."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from nas_gym.errors import ArgumentError

_GAIN = 6  # Features vary by a sixth of their range or so.
_HIDDEN = 32


class _Networks(nn.Module):
    """The actor gives each candidate a logit. The critic sees their mean and highest features."""

    def __init__(
        self,
        shape: tuple[int, ...],
        net_arch: Mapping[str, Sequence[int]] | Sequence[int],
        activation: type[nn.Module],
    ) -> None:
        super().__init__()
        self._shape = shape
        candidates, features = shape
        widths = net_arch if isinstance(net_arch, Mapping) else {"pi": net_arch, "vf": net_arch}
        actor = [features, *widths.get("pi", ())]
        critic = [2 * features, *widths.get("vf", ())]
        self.latent_dim_pi = candidates
        self.latent_dim_vf = critic[-1]
        self.actor = nn.Sequential(*_layers(actor, activation), nn.Linear(actor[-1], 1))
        self.critic = nn.Sequential(*_layers(critic, activation))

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


def _layers(widths: list[int], activation: type[nn.Module]) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]


class CandidatePolicy(ActorCriticPolicy):
    """One small network scores every candidate, so that their order does not matter.

        PPO(CandidatePolicy, SearchVecEnv(gymnasium.make_vec("LearnToSearch-v1", 64)))

    Args:
        observation_space: That of LearnToSearch-v1. Stable-Baselines3 passes it.
        *others: The further arguments of an `ActorCriticPolicy`.
        **named: The same, by name. `net_arch` gives the layers that each candidate passes through,
            and the critic's. `activation_fn` is ReLU by default.
        hidden: Short for `net_arch=[hidden, hidden]`, and 32 by default. Give these in
            `policy_kwargs`.
    """

    def __init__(
        self, observation_space: Any, *others: Any, hidden: int | None = None, **named: Any
    ) -> None:
        if not isinstance(observation_space, Box) or len(observation_space.shape) != 2:
            raise ArgumentError("CandidatePolicy needs LearnToSearch-v1's default observation")
        if named.get("net_arch") is None:
            named["net_arch"] = [_HIDDEN if hidden is None else hidden] * 2
        elif hidden is not None:
            raise ArgumentError("CandidatePolicy takes net_arch or hidden, not both")
        self._shape = observation_space.shape
        defaults: dict[str, Any] = {"ortho_init": False, "activation_fn": nn.ReLU}
        super().__init__(observation_space, *others, **defaults | named)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = _Networks(self._shape, self.net_arch, self.activation_fn)  # type: ignore[assignment]

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # The usual layer would mix the candidates' logits.
        self.optimizer.param_groups[0]["params"] = list(self.parameters())
