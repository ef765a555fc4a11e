"""Fronts and limits on NAS-Bench-201's device latencies, at 100 queries, beside Optuna.

python benchmarks/quality/fronts.py OUT DATA_FOLDER --part front|devices|limit
"""

import argparse
import itertools
import math
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import optuna
from kept import kept, mean
from tabulate import tabulate

from nas_agents import Agent
from nas_agents.base import problem_of
from nas_benchmarks import compare
from nas_benchmarks.reporting.curves import hypervolume
from nas_gym.goals import non_dominated

DATASETS = ("cifar10", "cifar100", "imagenet")
DEVICES = ("fpga", "edgegpu", "raspi4", "edgetpu", "pixel3", "eyeriss")


class TPE(Agent):
    """With its defaults, told the objectives or the constraint. A repeat is free."""

    reductions = ("bandit",)
    knows_objectives = True
    sampler: Any = optuna.samplers.TPESampler

    def search(self, env: Any, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        goal = problem_of(env).goal
        sizes = env.action_space.nvec.tolist()
        directions = ["maximize", "minimize"] if goal.objectives else ["maximize"]
        study = optuna.create_study(directions=directions, sampler=self.sampler(seed=seed))
        while True:
            trial = study.ask()
            action = [trial.suggest_categorical(str(c), range(n)) for c, n in enumerate(sizes)]
            info = env.step(action)[-1]
            for limit in goal.limits:
                trial.set_constraint(limit.metric, info["metrics"][0] - limit.bound)
            study.tell(trial, info["objectives"].tolist() if goal.objectives else info["score"])


class NSGA2(TPE):
    sampler = optuna.samplers.NSGAIISampler


PEERS = {"Optuna TPE": TPE(), "Optuna NSGA-II": NSGA2()}


def table(arguments: dict[str, Any], metric: str) -> Any:
    """Every cell's negated score, and its metric, which may be NaN."""
    env: Any = gymnasium.make("NB201-v0", **arguments).unwrapped
    task = env.episodes.task
    cells, scores = task.listing()
    return np.column_stack([-scores, task.metrics(cells)[:, task.metric_names.index(metric)]])


def measured(agent: Any, seeds: int, arguments: dict[str, Any], metric: str, limit: bool) -> Any:
    """Regret under a limit that a quarter of the cells meet, or the gap in hypervolume."""
    points = table(arguments, metric)
    bound = np.sort(points[:, 1])[math.ceil(len(points) / 4) - 1]
    goal = {"limit": f"{metric}<={bound}"} if limit else {"objectives": f"score,{metric}"}
    results = compare(
        "NB201-v0", {"it": agent}, seeds=seeds, queries=100, env_kwargs=arguments | goal
    )
    records: Any = results.records["it"]
    if limit:
        return [record.optimum - record.score for record in records]
    points = points[np.isfinite(points[:, 1])]
    worst = points.max(0)
    area = np.ptp(points, axis=0).prod()
    whole = hypervolume(points[non_dominated(points)], worst)
    return [(whole - hypervolume(record.vectors(), worst)) / area for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("front", "devices", "limit"), default="front")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--slow-seeds", type=int, default=30, help="of Optuna")
    given = parser.parse_args()
    pairs, agents = {
        "front": ([("cifar100", "fpga")], ["random", "nsga2", *PEERS, "bayes"]),
        "devices": (list(itertools.product(DATASETS, DEVICES)), ["random", "bayes"]),
        "limit": ([(name, "fpga") for name in DATASETS], ["random", "Optuna TPE", "bayes"]),
    }[given.part]
    limit = given.part == "limit"
    own_seeds = {"random": 100} | dict.fromkeys(PEERS, given.slow_seeds)
    rows = []
    for dataset, device in pairs:
        row = {"data set": dataset, "device": device}
        arguments = {"dataset": dataset, "data": given.data}
        for agent in agents:
            seeds = own_seeds.get(agent, given.seeds)
            measure = partial(
                measured, PEERS.get(agent, agent), seeds, arguments, f"{device}_latency", limit
            )
            name = f"{dataset}-{device}-{'limit' if limit else 'front'}-{agent}-{seeds}"
            row[agent] = mean(kept(given.out, name, measure), 2 if limit else 4)
        rows.append(row)
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
