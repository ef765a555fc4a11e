"""Training the network of `meta-rl` by PPO, in LearnToSearch-v1, on generated tasks only.

A round plays one whole search in each of `SEARCHES` environments, and then takes a pass over them:

    loss = PPO's clipped loss + the critic's error + rank_loss * the error in candidates' ranks

The last term has a head of its own, which predicts where each candidate ranks on that offer
(Maraval et al., 2023, add such a term). The critic may see what the policy may not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from nas_agents.meta.network import HIDDEN, INPUTS, Network
from nas_gym.meta.features import FEATURES
from nas_gym.trials.settings import on_cpu, torch_seeded

SEARCHES = 256
QUERIES = 80
STEPS_PER_ROUND = SEARCHES * QUERIES
_MINIBATCHES = 40
_CLIP = 0.2
_GAIN = 6  # Features vary by a sixth of their range or so.
_SHARPNESS = 4


@dataclass(frozen=True)
class Recipe:
    """The settings of a training. The weights of the two losses can be 0, for an ablation."""

    policy_loss: float = 1.0
    rank_loss: float = 3.0
    learning_rate: float = 2e-3
    gamma: float = 0.98
    gae_lambda: float = 0.9


_RECIPE = Recipe()


class _Actor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(INPUTS, HIDDEN)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.heads = nn.Linear(HIDDEN, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each candidate's logit, and its predicted rank."""
        units = self.first(_GAIN * (features[..., :INPUTS] - 0.5)).relu_()
        logits, ranks = self.heads(self.second(units).relu_()).unbind(-1)
        return _SHARPNESS * logits, ranks

    def network(self, head: int) -> Network:
        """Return the weights, with the scaling of the features folded into the first layer."""
        first, bias, second, second_bias, heads, _ = (w.detach().numpy() for w in self.parameters())
        first_bias = bias - _GAIN / 2 * first.sum(1)
        return Network(
            first=np.ascontiguousarray(np.vstack([_GAIN * first.T, first_bias])),
            second=np.ascontiguousarray(np.vstack([second.T, second_bias])),
            last=heads[head].copy(),
        )


class _Rollout(NamedTuple):
    """Each has a row per step, and then one per search."""

    features: Tensor
    states: Tensor  # For the critic.
    ranks: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor


def train(rounds: int, seed: int, recipe: Recipe = _RECIPE) -> Iterator[tuple[Network, float]]:
    """Yield the untrained network, and then after each round the network and its mean return.

    Without the policy's loss, the network picks the candidate that it predicts to rank highest.
    """
    with on_cpu(), torch_seeded(seed):
        actor = _Actor()
        critic = nn.Sequential(
            nn.Linear(2 * len(FEATURES) + 3, 64),
            nn.ReLU(),
            nn.Linear(64, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
        )
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
    envs: Any = gymnasium.make_vec("LearnToSearch-v1", SEARCHES, queries=QUERIES)
    features, _ = envs.reset(seed=[seed * SEARCHES + row + 2**40 for row in range(SEARCHES)])
    head = 0 if recipe.policy_loss else 1
    yield actor.network(head), 0.0
    for number in range(rounds):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * (1 - number / rounds)
        with on_cpu():
            with torch.no_grad():
                rollout, features = _play(envs, features, actor, head, generator)
                advantages, returns = _advantages(
                    rollout.rewards, critic(rollout.states)[..., 0], recipe
                )
            samples = [each.flatten(0, 1) for each in (*rollout[:-1], advantages, returns)]
            for rows in torch.randperm(STEPS_PER_ROUND, generator=generator).chunk(_MINIBATCHES):
                optimiser.zero_grad()
                _loss(actor, critic, recipe, *(each[rows] for each in samples)).backward()
                nn.utils.clip_grad_norm_(actor.parameters(), 1.0)
                optimiser.step()
        yield actor.network(head), rollout.rewards.sum(0).mean().item()


def _play(
    envs: Any, observation: Any, actor: _Actor, head: int, generator: torch.Generator
) -> tuple[_Rollout, Any]:
    steps = []
    earned = torch.zeros(SEARCHES)
    for _ in range(QUERIES):
        features = torch.from_numpy(observation)
        scores = torch.from_numpy(envs.candidate_scores()).float()
        ranks = scores.argsort(1).argsort(1) / (scores.shape[1] - 1)
        summary = [
            features.mean(1),
            features.amax(1),
            earned[:, None],
            scores.amax(1, keepdim=True),
            scores.mean(1, keepdim=True),
        ]
        state = _GAIN * (torch.cat(summary, 1) - 0.5)
        log_probs = (actor(features)[head] * (30 if head else 1)).log_softmax(1)
        actions = log_probs.exp().multinomial(1, generator=generator)
        observation, reward, *_ = envs.step(actions[:, 0].numpy())
        rewards = torch.from_numpy(reward).float()
        earned = earned + rewards
        steps.append((features, state, ranks, actions, log_probs.gather(1, actions)[:, 0], rewards))
    return _Rollout(*map(torch.stack, zip(*steps, strict=True))), observation


def _advantages(rewards: Tensor, values: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Return the advantages, scaled to a standard deviation of 1, and the critic's targets."""
    advantages = torch.zeros_like(rewards)
    advantage = next_value = torch.zeros(SEARCHES)
    for step in reversed(range(QUERIES)):
        td_error = rewards[step] + recipe.gamma * next_value - values[step]
        advantage = td_error + recipe.gamma * recipe.gae_lambda * advantage
        advantages[step] = advantage
        next_value = values[step]
    return (advantages - advantages.mean()) / advantages.std(), advantages + values


def _loss(
    actor: _Actor,
    critic: nn.Module,
    recipe: Recipe,
    features: Tensor,
    states: Tensor,
    ranks: Tensor,
    actions: Tensor,
    old_log_probs: Tensor,
    advantages: Tensor,
    returns: Tensor,
) -> Tensor:
    logits, predicted_ranks = actor(features)
    ratios = (logits.log_softmax(1).gather(1, actions)[:, 0] - old_log_probs).exp()
    clipped = ratios.clamp(1 - _CLIP, 1 + _CLIP)
    policy = -torch.minimum(ratios * advantages, clipped * advantages).mean()
    rank = nn.functional.mse_loss(predicted_ranks, ranks - 0.5)
    value = nn.functional.mse_loss(critic(states)[:, 0], returns)
    loss: Tensor = recipe.rank_loss * rank + value
    return loss + recipe.policy_loss * policy if recipe.policy_loss else loss
