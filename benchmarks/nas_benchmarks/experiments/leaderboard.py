"""Every agent on every lookup benchmark, at equal numbers of distinct queries."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nas_agents import AGENTS
from nas_benchmarks.experiments.experiment import Experiment, Method, by_dataset, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.page import Tables
from nas_benchmarks.reporting.plots import Groups
from nas_gym import checks
from nas_gym.tasks.graph import DATASETS


def benchmarks(arguments: dict[str, Any]) -> dict[str, Method]:
    """NAS-Bench-101 from `data` (unless data=skip), each of `tables`, and NAS-Bench-Graph.

    Such a file has the columns validation, test and seconds; the others are its choices.
    """
    checks.known_keys("the leaderboard", arguments, ("data", "tables", "agents"))
    found = {}
    if (data := arguments.get("data")) != "skip":
        found["NAS-Bench-101"] = Method("NB101Bandit-v0", "", {}, {"data": data}, {"queries": 150})
    for file in filter(None, str(arguments.get("tables", "")).split(",")):
        columns = {"score": "validation", "test": "test", "cost": "seconds"}
        name = Path(file).name.partition(".")[0]
        found[name] = Method("NASTable-v0", "", {}, {"data": file, **columns})
    return found | {name: Method("NBGraph-v0", "", {}, {"dataset": name}) for name in DATASETS}


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    return {
        f"{agent} on {name}": replace(method, agent=agent)
        for name, method in benchmarks(arguments).items()
        for agent in str(arguments.get("agents", ",".join(AGENTS))).split(",")
    }


def draw(groups: Groups) -> Figure:
    each = by_dataset(groups)
    figure, axes = plots.panels(math.ceil(len(each) / 3), 3, width=4.6)
    for ax, (name, runs) in zip(axes, each.items(), strict=False):
        plots.draw_best(ax, runs, "regret", "queries", 0.95, log=False)
        ax.set_title(name, parse_math=False)
        if (legend := ax.get_legend()) and ax is not axes[0]:
            legend.remove()
    for ax in axes[len(each) :]:
        ax.set_axis_off()
    return figure


def tables(groups: Groups) -> Tables:
    def cell(runs: Groups, agent: str, column: str, queries: int) -> str:
        values = plots.curves({agent: runs[agent]}, column, "queries", np.array([queries]))[agent]
        estimate = stats.mean(100 * (values if column == "regret" else 1 - values)[:, 0])
        return f"{estimate.value:.2f} ± {(estimate.high - estimate.low) / 2:.2f}"

    found: Tables = {}
    for what, column in (("Validation regret", "regret"), ("Test error", "test")):
        for name, runs in by_dataset(groups).items():
            budget = next(iter(runs.values()))[0].protocol["budget"]["queries"]
            for queries in sorted({min(50, budget), min(100, budget), budget}):
                row = {agent: cell(runs, agent, column, queries) for agent in runs}
                title = f"{what} at {queries} queries, in points"
                found.setdefault(title, []).append({"benchmark": name} | row)
    return found


EXPERIMENT = Experiment(
    methods,
    draw,
    lambda _: [],
    "Means over seeds, with 95% intervals. Every agent has its defaults, in the bandit reduction.",
    seeds=200,
    rules={"queries": 100},
    quick_rules={"queries": 10},
    varied=(
        *("task", "dataset", "checksum", "official", "epochs", "noise", "sampler", "reward"),
        *("package", "score", "test", "cost", "choices", "minimise", "budget"),
    ),
    tables=tables,
)


if __name__ == "__main__":
    run_as_script(__file__)
