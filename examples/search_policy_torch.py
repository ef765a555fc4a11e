"""An actor-critic in plain PyTorch learns to search on made-up tasks, and is compared on real ones.

python examples/search_policy_torch.py [UPDATES]
"""

import sys
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from nas_agents import PolicyAgent
from nas_benchmarks import seed_frame, suite

# Action 0 makes a uniform trial, and the next 64 pick a parent. Then comes each of 608 edits in
# two forms: to edit and go on, and to edit and try the result.
FIRST_PARENT = 1
FIRST_EDIT = FIRST_PARENT + 64
FIRST_FINAL = FIRST_EDIT + 608
MAX_CHOICES = 32
BINS = 10  # A value runs from 0 to 1. Those in the same tenth count as one.
STEPS = 16  # Between updates.
GAMMA = 0.99
GAE_LAMBDA = 0.95
Observations = dict[str, Tensor]


def network(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(32, outputs, bias=False)
    nn.init.zeros_(last.weight)  # So no parent or edit is preferred at first.
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), last)


def edit_features(seen: Observations, rows: Tensor, edits: Tensor) -> Tensor:
    """Say how often, and how well, each edit's value and the one that it replaces have done."""
    made, _, rank, *_ = seen["trials"].unbind(2)
    weights = torch.stack([made, made * (0.5 - rank), made * (1 - rank) ** 8], 1)
    bins = (BINS * seen["architectures"]).ceil().long()[:, None].expand(-1, 3, -1, -1)
    sums = torch.zeros(len(made), 3, BINS + 1, MAX_CHOICES)
    sums.scatter_add_(2, bins, weights[..., None].expand_as(bins))
    family = seen["choices"][..., 3]  # Choices of one family have the same values.
    related = (family[:, None] == family[..., None]).float()
    sums = torch.cat([sums, sums[:, :2] @ related[:, None]], 1)
    table = sums / (sums[:, [0, 0, 2, 3, 3]] + 1)

    choice, new = seen["edits"][rows, edits].unbind(1)
    choice = (MAX_CHOICES * choice).long() - 1
    old = seen["draft"][rows, choice, 0]
    ordered = seen["choices"][rows, choice, 1:3]
    distance = ordered[:, :1] * (new - old).abs().sqrt()[:, None]
    records = [table[rows, :, (BINS * value).ceil().long(), choice] for value in (new, old)]
    return torch.cat([*records, ordered, distance, seen["search"][rows]], 1)


class Policy(nn.Module):
    """One network scores each trial as a parent, and another each edit, in any space."""

    def __init__(self) -> None:
        super().__init__()
        self.uniform = network(5, 1)
        self.parent = network(7 + 5, 1)
        self.edit = network(13 + 5, 2)

    def logits(self, seen: Observations, masks: Tensor) -> Tensor:
        """Most of an observation is padding, so only the allowed actions are scored."""
        logits = torch.zeros(masks.shape)
        rows, trials = masks[:, FIRST_PARENT:FIRST_EDIT].nonzero(as_tuple=True)
        trial = seen["trials"][rows, trials]
        top = (1 - trial[:, 2:3]) ** 16  # Of the rank. It sets the best few trials apart.
        features = torch.cat([trial, top, seen["search"][rows]], 1)
        logits[rows, FIRST_PARENT + trials] = 4 * self.parent(features)[:, 0]
        rows, edits = masks[:, FIRST_EDIT:FIRST_FINAL].nonzero(as_tuple=True)
        quality, going_on = self.edit(edit_features(seen, rows, edits)).unbind(1)
        logits[rows, FIRST_EDIT + edits] = quality + going_on
        logits[rows, FIRST_FINAL + edits] = quality
        others = (4 * logits).masked_fill(~masks, -1e9)[:, FIRST_PARENT:].log_softmax(1)
        # Uniform trials beat untrained edits. With over half of the probability, they could crowd
        # edits out before those were learnt.
        uniform = nn.functional.logsigmoid(self.uniform(seen["search"]) - 3)
        return torch.cat([uniform, others], 1).masked_fill(~masks, -torch.inf)

    def forward(self, seen: Observations, action_masks: Tensor) -> Tensor:
        return sample(self.logits(seen, action_masks))


def sample(logits: Tensor) -> Tensor:
    """Draw an action for each row, in much less time than torch.multinomial takes."""
    cumulative = logits.detach().softmax(1).cumsum(1)
    draws = (1 - torch.rand(len(logits), 1)) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draws)[:, 0]


def tensors(arrays: dict[str, Any]) -> Observations:
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


updates = int(sys.argv[1]) if len(sys.argv) > 1 else 400
tasks = [("Generated-v0", {"plateaus": 0.3})]
envs: Any = gym.make_vec("LearnToSearch-v1", 128, reduction="editor", tasks=tasks, queries=50)
torch.manual_seed(0)
policy = Policy()
critic = network(5, 1)
optimiser = torch.optim.Adam([*policy.parameters(), *critic.parameters()], 0.02)
schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, updates)
observations, info = envs.reset(seed=0)
for _ in range(updates):
    rollout = []
    for _ in range(STEPS):
        seen = tensors(observations)
        logits = policy.logits(seen, torch.tensor(info["action_mask"]).bool())
        actions = sample(logits)
        observations, reward, done, _, info = envs.step(actions.numpy())
        log_prob = -nn.functional.cross_entropy(logits, actions, reduction="none")
        value = critic(seen["search"])[:, 0]
        rollout.append((log_prob, value, torch.tensor(reward), torch.tensor(~done)))

    loss = torch.zeros(())
    advantage = torch.zeros(envs.num_envs)
    next_value = critic(tensors(observations)["search"])[:, 0].detach()
    for log_prob, value, reward, goes_on in reversed(rollout):
        td_error = reward + GAMMA * goes_on * next_value - value.detach()
        advantage = td_error + GAMMA * GAE_LAMBDA * goes_on * advantage
        next_value = value.detach()
        loss += (-advantage * log_prob + (next_value + advantage - value) ** 2).mean()
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()
    schedule.step()

agents: dict[str, Any] = {
    "mine": PolicyAgent(policy, envs),
    "evolution": "evolution",
    "random": "random",
}
real = [("NBGraph-v0", {"dataset": "pubmed,cs,photo"})]
results = suite(real, agents, queries=50, seeds=100 if updates > 10 else 1)
print(seed_frame(results).pivot_table("regret", "agent", "benchmark"))
