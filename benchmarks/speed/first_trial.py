"""A user's first search, which ends as its first trial begins. `release.py` times it."""

import os

from nas_benchmarks import search
from nas_gym import Float, Objective


def train(rate: float, dropout: float) -> float:
    os._exit(0)


search(Objective({"rate": Float(0, 1), "dropout": Float(0, 1)}, train), "bayes", workers=0)
