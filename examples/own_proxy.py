"""Compute a zero-cost proxy with `to_torch`, check it, and search with it. Needs torch and tabular.

python examples/own_proxy.py [CELLS_TO_CHECK]
"""

import math
import sys

import gymnasium as gym
import numpy as np
import torch
from scipy.stats import spearmanr

import nas_gym
from nas_benchmarks import search
from nas_gym.tasks.nb201 import CHOICES, OPERATIONS

env = gym.make("NB201-v0", known="synflow")
env.reset(seed=0)


def synflow(choices: list[int]) -> float:
    """The logarithm of the sum of weight times gradient, on an image of ones (Tanaka et al.)."""
    model = nas_gym.to_torch(env, choices=choices).double().eval()
    for weights in model.parameters():
        weights.data.abs_()
    model(torch.ones(1, 3, 8, 8, dtype=torch.float64)).sum().backward()
    return math.log1p(
        sum((w * w.grad).sum().item() for w in model.parameters() if w.grad is not None)
    )


def places(values: dict[str, str]) -> list[int]:
    return [OPERATIONS.index(values[edge]) for edge in CHOICES]


def train(**values: str) -> float:
    """The table stands in for your training."""
    return float(env.step(places(values))[-1]["score"])


count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
cells = np.random.default_rng(0).integers(5, size=(count, 6)).tolist()
stored = env.get_wrapper_attr("known")(cells)[:, 0]
correlation = spearmanr(list(map(synflow, cells)), stored)[0]
print(f"Rank correlation with the stored synflow: {correlation:.3f}")

task = nas_gym.Objective(
    CHOICES, train, known={"synflow": lambda **values: synflow(places(values))}
)
print(search(task, "bayes", queries=min(15, count), workers=0))
