"""REINFORCE in plain PyTorch learns to search on made-up tasks, and is then compared on real ones.

python examples/search_policy_torch.py [ROUNDS]
"""

import sys
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from nas_agents import PolicyAgent
from nas_benchmarks import seed_frame, suite

TASKS, TRIES, QUERIES = 16, 8, 50
rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 150
envs: Any = gym.make_vec("LearnToSearch-v1", TASKS * TRIES, queries=QUERIES)


class Policy(nn.Module):
    """One network scores each candidate."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 1))

    def logits(self, observations: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.layers(6 * observations - 3)
        return 4 * scores[..., 0]

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.logits(observations).argmax(1)


torch.manual_seed(0)
policy = Policy(envs.reset(seed=0)[0].shape[-1])
optimiser = torch.optim.Adam(policy.parameters(), 0.02)
for number in range(rounds):
    # Rows with one seed are on one task, so each is a baseline for the others.
    seeds = [number * TASKS + row // TRIES for row in range(envs.num_envs)]
    observations, _ = envs.reset(seed=seeds)
    log_chances, rewards = [], []
    for _ in range(QUERIES):
        choice = torch.distributions.Categorical(logits=policy.logits(torch.tensor(observations)))
        actions = choice.sample()
        observations, reward, *_ = envs.step(actions.numpy())
        log_chances.append(choice.log_prob(actions))
        rewards.append(torch.tensor(reward))
    to_come = torch.stack(rewards).flip(0).cumsum(0).flip(0).reshape(QUERIES, TASKS, TRIES)
    advantages = (to_come - to_come.mean(2, keepdim=True)).reshape(QUERIES, -1)
    optimiser.zero_grad()
    (-advantages * torch.stack(log_chances)).mean().backward()
    optimiser.step()

agents: dict[str, Any] = {
    "mine": PolicyAgent(policy, envs),
    "evolution": "evolution",
    "meta-rl": "meta-rl",
}
real = [("NBGraph-v0", {"dataset": "pubmed,cs,photo"})]
results = suite(real, agents, queries=QUERIES, seeds=100 if rounds > 10 else 2)
print(seed_frame(results).pivot_table("regret", "agent", "benchmark"))
