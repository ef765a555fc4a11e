"""Plain eager PyTorch loops for two of our agents. Each function returns seconds per trial."""

import random
import time

import torch
from peers import SIZES, Score
from torch import nn
from torch.distributions import Categorical

from nas_agents.evo_nas import HybridSettings
from nas_agents.neural.controller import EMBEDDING


def editor_reinforce(score: Score, episodes: int = 300, horizon: int = 12) -> float:
    """An affine policy from random starts, skipping the update when the cell is invalid."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = random.Random(0)
    edits = [(c, value) for c, size in enumerate(SIZES) for value in range(size)]
    policy = nn.Linear(len(edits) + 1, len(edits))
    optimizer = torch.optim.Adam(policy.parameters(), 0.003, weight_decay=1e-4)
    baseline = 0.9

    start = time.perf_counter()
    for _ in range(episodes):
        cell = [rng.randrange(size) for size in SIZES]
        log_probability = entropy = torch.zeros(())
        for step in range(horizon):
            state = torch.tensor([*(cell[c] == value for c, value in edits), 1 - step / horizon])
            distribution = Categorical(logits=policy(state), validate_args=False)
            action = distribution.sample()
            log_probability = log_probability + distribution.log_prob(action)
            entropy = entropy + distribution.entropy()
            c, value = edits[int(action)]
            cell[c] = value
        if reward := score(cell):
            optimizer.zero_grad()
            (-(reward - baseline) * log_probability - 1e-3 * entropy).backward()
            optimizer.step()
            baseline += 0.05 * (reward - baseline)
    return (time.perf_counter() - start) / episodes


def evo_nas(n: int = 20, trials: int = 200) -> float:
    """Our controller's network and defaults, with each training batch in one LSTM call."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng, settings = random.Random(0), HybridSettings()
    embedding = nn.Embedding(n * n, EMBEDDING)
    lstm = nn.LSTM(EMBEDDING, settings.hidden, batch_first=True)
    cell = nn.LSTMCell(EMBEDDING, settings.hidden)
    for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
        setattr(cell, name, getattr(lstm, f"{name}_l0"))
    heads, biases = (
        nn.Parameter(torch.zeros(n, settings.hidden, n)),
        nn.Parameter(torch.zeros(n, n)),
    )
    weights = [*embedding.parameters(), *lstm.parameters(), heads, biases]
    optimizer = torch.optim.Adam(weights, settings.learning_rate)
    history: list[tuple[float, list[int]]] = [(0.0, [0] * n)]

    start = time.perf_counter()
    for _ in range(trials):
        child = list(max(rng.choices(history[-settings.population :], k=settings.tournament))[1])
        with torch.no_grad():
            token, state = n * n - 1, None
            for c in range(n):
                state = cell(embedding.weight[token], state)
                if rng.random() >= settings.keep:
                    logits = state[0] @ heads[c] + biases[c]
                    child[c] = int(torch.multinomial(logits.softmax(0), 1))
                token = c * n + child[c]
        steps = zip([-1, *child], [*child, n], strict=True)
        history.append(((n + 1) / sum((b - a) ** 2 for a, b in steps), child))

        queue = sorted(history, reverse=True)[: max(1, int(settings.top * len(history)))]
        batch = torch.tensor([choices for _, choices in rng.choices(queue, k=settings.batch)])
        tokens = (batch + n * torch.arange(n)).roll(1, 1)
        tokens[:, 0] = n * n - 1
        logits = torch.einsum("bch,chv->bcv", lstm(embedding(tokens))[0], heads) + biases
        taught = Categorical(logits=logits, validate_args=False)
        bonus = settings.entropy * taught.entropy().sum(1).mean()
        optimizer.zero_grad()
        (-taught.log_prob(batch).sum(1).mean() - bonus).backward()
        optimizer.step()
    return (time.perf_counter() - start) / trials
