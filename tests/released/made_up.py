"""The made-up tasks and searches behind the files in this folder."""

import inspect
import os
import zlib
from pathlib import Path

import numpy as np

from nas_agents import make_agent
from nas_benchmarks import compare
from nas_gym import Float, Int, Objective
from nas_gym.tasks.objective import ObjectiveTask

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


def note(*work):
    if len(trained) == int(os.environ.get("INTERRUPT_AFTER", -1)):
        raise KeyboardInterrupt
    trained.append(work)


def fit(rate, width, optimizer, momentum, seed):
    note(rate, width, optimizer, momentum)
    if width % 5 == 0:
        raise ValueError("no such layer")
    loss = abs(np.log10(rate) + 2) + 8 / width + (momentum or 0.5) + seed % 100 / 1e4
    return {"score": loss, "test": loss + 1, "size": width}


def learn(rate, width):
    for epoch in range(1, 10):
        note(rate, width, epoch)
        if width % 7 == 0 and epoch == 2:
            raise ValueError("it diverged")
        yield {"score": 1 - (1 - rate) ** epoch - 1 / width, "size": width}


def unchanged(env):
    return env


ranged = Objective(
    {
        "rate": Float(1e-4, 1, log=True),
        "width": Int(8, 64),
        "optimizer": ["sgd", "adam"],
        "momentum": Float(0, 0.99),
    },
    fit,
    minimise=True,
    conditions={"momentum": {"optimizer": ["sgd"]}},
    allowed=lambda width: width != 9,
)
curved = Objective({"rate": Float(0.01, 0.9), "width": Int(8, 64)}, learn, epochs=9)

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
        found[env_id] = fingerprint(records)
    return found


def fingerprint(records, keys=("choices", "score", "cost")):
    columns = [r.history[key] for r in records for key in keys]
    numbers = np.concatenate([column.ravel() for column in columns]).round(6)
    return {"checksum": zlib.crc32(numbers.tobytes()), "settings": records[0].settings}


CURVES = {
    "data": Path(__file__).with_name("format-2") / "curves.csv",
    "fidelity": "epoch",
    "cost": "seconds",
    "metrics": "latency",
}
FEATURES = {
    "ranges": (ranged, {}, {}),
    "limit": (ranged, {"limit": "size<=30"}, {}),
    "objectives": (ranged, {"objectives": "score,size"}, {}),
    "start": (ranged, {}, {"start": [{"rate": 0.01, "width": 32, "optimizer": "adam"}]}),
    "epochs": (curved, {}, {}),
    "curves": ("NASTable-v0", CURVES, {}),
    "simulated": ("NASTable-v0", CURVES | {"limit": "latency<=4"}, {"simulate": 3}),
}
SEEDED_FEATURES = [
    (feature, name)
    for feature in FEATURES
    for name in ("random", "evolution", "local", "reinforce", "nsga2", "bayes", "asha")
    if name != "asha" or feature in ("epochs", "curves", "simulated")
]


def feature_fingerprint(feature, name):
    """The same for a search with one of the features that came with format 2."""
    env, arguments, options = FEATURES[feature]
    if env is ranged and "seed_by_place" in inspect.signature(ObjectiveTask.__init__).parameters:
        arguments = arguments | {"seed_by_place": True}  # Its scores depend on the trials' seeds.
    options = options | {"proposals": 10 if name == "bayes" else 40, "keep": "proposals"}
    results = compare(env, [name], seeds=2, env_kwargs=arguments, workers=0, **options)
    # The release did not charge for an epoch that raised an error.
    keys = ("choices", "score") if feature == "epochs" else ("choices", "score", "cost")
    return fingerprint(results.records[name], keys)


def split(width, seed=42):
    note(width)
    return width / 10 + seed % 100 / 1e3


def reporting(rate, width, trial):
    for epoch in range(1, 10):
        note(rate, width, epoch)
        (trial.folder / "weights").write_text(f"{rate} {width} {epoch}")
        if not trial.report(1 - (1 - rate) ** epoch - 1 / width):
            break


def giving_up(rate):
    for epoch in range(1, 5):
        note(rate, epoch)
        if rate > 0.5 and epoch == 3:
            return
        yield rate * epoch


seeded_by_default = Objective({"width": Int(1, 30)}, split)
called_back = Objective(
    {"rate": Float(0.01, 0.9), "width": Int(8, 64)},
    reporting,
    epochs=9,
    known={"size": lambda width: width * width},
)
ending_early = Objective({"rate": Float(0.01, 0.9)}, giving_up, epochs=4)
