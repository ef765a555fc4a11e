"""The made-up tasks and searches behind the files in this folder."""

import os
import zlib
from pathlib import Path

import numpy as np

from nas_agents import make_agent
from nas_benchmarks import compare
from nas_gym import Objective

trained = []
small, large = (lambda n: n), (lambda n: 10 * n)


def train(a, b, kind):
    if len(trained) == int(os.environ.get("INTERRUPT_AFTER", -1)):
        raise KeyboardInterrupt
    trained.append((a, b, kind))
    if (a + b) % 7 == 0:
        raise ValueError("no such layer")
    score = 1 - ((a - 5) ** 2 + (b - 2) ** 2) / 100 - (kind == "x") / 10
    return {"score": score, "test": score / 2, "cost": 1 + a}


def scheduled(schedule, n):
    trained.append((schedule, n))
    return schedule(n)


hill = Objective({"a": range(8), "b": range(8), "kind": ["x", "y"]}, train)
alike = Objective({"schedule": [small, large], "n": [1, 1, 2, 3]}, scheduled)

BANDIT_ONLY = ["pqt", "evolution", "evo-nas", "local"]
SEEDED = [
    *(("bandit", name, {}) for name in BANDIT_ONLY),
    *(
        (reduction, name, {})
        for reduction in ("bandit", "editor", "tree", "sequence")
        for name in ("random", "reinforce", "ppo")
    ),
    ("bandit", "bayes", {}),
    ("bandit", "reinforce", {"policy": "latent"}),
    ("editor", "reinforce", {"policy": "mlp"}),
    ("bandit", "evo-nas", {"trainer": "reinforce"}),
]


def fingerprints(reduction, name, settings, data):
    """The settings, and a checksum of every proposal of two seeds, on each kind of lookup task."""
    found = {}
    for env_id, arguments in (
        ("CountSeq-v0", {"n": 5}),
        ("NB101Bandit-v0", {"data": data, "noise": "run"}),
        ("NASTable-v0", {"data": Path(__file__).with_name("format-1") / "table.csv"}),
    ):
        if name == "ppo" and env_id == "NASTable-v0":
            continue
        options = {"env_kwargs": arguments | {"reduction": reduction}, "keep": "proposals"}
        if env_id == "NASTable-v0":
            options["env_kwargs"]["choices"] = "op,width,rate"
        agent, count = make_agent(name, **settings), 14 if name == "bayes" else 120
        (records,) = compare(env_id, [agent], seeds=2, proposals=count, **options).records.values()
        columns = [r.history[key] for r in records for key in ("choices", "score", "cost")]
        numbers = np.concatenate([column.ravel() for column in columns]).round(6)
        found[env_id] = {"checksum": zlib.crc32(numbers.tobytes()), "settings": records[0].settings}
    return found
