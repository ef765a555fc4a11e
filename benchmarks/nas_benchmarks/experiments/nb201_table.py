"""NAS-Bench-201's usual table: search on CIFAR-10, and test the winner on all three sets."""

from typing import Any

import numpy as np

from nas_benchmarks.experiments.experiment import Experiment
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Tables
from nas_benchmarks.study.arms import named_agents
from nas_benchmarks.study.methods import Benchmark, Method, each_on_each
from nas_gym import checks
from nas_gym.tasks import nb201

AGENTS = "random,evolution,reinforce,meta-rl,bayes"
# On CIFAR-10, as Dong and Yang (2020) report them.
PUBLISHED = {"random": "93.70 ± 0.36", "evolution": "93.92 ± 0.30", "reinforce": "93.85 ± 0.37"}


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    checks.known_keys("this experiment", arguments, ("data", "agents"))
    for dataset in nb201.CLASSES:  # So that a missing file shows before the searches run.
        nb201.test_accuracies(dataset, arguments.get("data"))
    short = Benchmark("NB201-v0", {"epochs": 12, "data": arguments.get("data")}, {})
    agents = named_agents(str(arguments.get("agents", AGENTS)).split(","))
    return each_on_each(agents, {"": short}, {})


def tables(groups: Groups, arguments: dict[str, Any]) -> Tables:
    tests = {name: nb201.test_accuracies(name, arguments.get("data")) for name in nb201.CLASSES}
    rows = []
    for agent, records in groups.items():
        winners = [nb201.to_index(record.choices) for record in records if record.choices]
        empty = len(records) - len(winners)
        row = {"agent": agent}
        for name, accuracies in tests.items():
            # A search that found nothing counts as the worst network.
            found = np.append(accuracies[winners], [accuracies.min()] * empty)
            spread = np.std(found, ddof=1) if len(found) > 1 else 0
            row[name] = f"{found.mean():.2f} ± {spread:.2f}"
        rows.append(row | {"published on cifar10": PUBLISHED.get(agent, "-")})
    return {"The winner's test accuracy after 200 epochs (%), as mean ± standard deviation": rows}


NB201_TABLE = Experiment(
    methods,
    lambda _: [],
    lambda _: [],
    "Each search sees validation accuracy on CIFAR-10 after 12 epochs, and pays for those.",
    seeds=500,
    rules={"cost": 12_000},
    quick_rules={"cost": 1000},
    tables_from_data=tables,
    takes_settings=True,
)
