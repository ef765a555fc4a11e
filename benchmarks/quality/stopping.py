"""`asha` beside random search and Syne Tune's ASHA, on tables of learning curves.

python benchmarks/quality/stopping.py OUT TASKSET.parquet LCBENCH_FOLDER

Each has the cost of 20 mean full trainings, but for the second random search, which has 60.
"""

import argparse
import logging
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from kept import kept, mean
from tabulate import tabulate

from nas_agents import Agent
from nas_agents.asha import ASHA
from nas_agents.base import problem_of
from nas_benchmarks import compare

BLOOD = "blood-transfusion-service-center"


class SyneTune(Agent):
    """Its ASHA with its defaults, drawing from the table's rows, on one worker.

    It is told only the epochs at which it decides something, which changes none of its decisions.
    """

    reductions = ("bandit",)

    def search(self, env: Any, seed: int) -> None:
        from syne_tune.backend.trial_status import Trial
        from syne_tune.config_space import randint
        from syne_tune.optimizer import baselines

        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        problem = problem_of(env)
        space: Any = problem.space
        rows = space.without_fidelity.encodings
        levels = space.fidelity.levels
        last = int(max(levels))
        scheduler = baselines.ASHA(
            {"row": randint(0, len(rows) - 1)}, "score", "epoch", last, problem.minimise, seed
        )
        epochs = [*sorted(epoch for epoch, _ in scheduler.brackets[0].rungs), last]
        env.reset(seed=seed)
        for number in range(10**9):
            trial = Trial(number, scheduler.suggest().config, None)
            scheduler.on_trial_add(trial)
            for epoch in epochs:
                choices = space.fidelity.at(rows[trial.config["row"]], levels.index(epoch))
                info = env.step(choices)[-1]
                result = {"score": float(info["score"]), "epoch": epoch}
                if not info["valid"] or scheduler.on_trial_result(trial, result) == "STOP":
                    break


AGENTS: dict[str, tuple[Any, int]] = {  # With the budget, in full trainings.
    "random, 20": ("random", 20),
    "random, 60": ("random", 60),
    "Syne Tune": (SyneTune(), 20),
    "asha": ("asha", 20),
    "asha with bayes": (ASHA(proposals="bayes"), 20),
}


def tables(taskset: Path, lcbench: Path) -> dict[str, tuple[str, dict[str, Any]]]:
    columns = {"score": "valid_loss", "test": "test_loss", "minimise": True, "fidelity": "step"}
    columns |= {"data": taskset, "dataset_column": "task", "match": "nearest"}
    names = sorted(pd.read_parquet(taskset, columns=["task"])["task"].unique())
    blood = {"dataset": BLOOD, "data": lcbench, "multi_fidelity": True}
    found = {name: ("NASTable-v0", columns | {"dataset": name}) for name in names}
    return found | {BLOOD: ("LCBench-v0", blood)}


def full_cost(env_id: str, arguments: dict[str, Any]) -> float:
    """The mean over 1,000 uniform architectures."""
    results = compare(env_id, ["random"], seeds=1, queries=1000, env_kwargs=arguments)
    (record,) = results.records["random"]
    return record.cost / record.queries


def regrets(
    agent: Any, seeds: range, cost: float, env_id: str, arguments: dict[str, Any]
) -> list[float]:
    results: Any = compare(env_id, {"it": agent}, seeds=seeds, cost=cost, env_kwargs=arguments)
    return [r.sign * (r.optimum - r.score) for r in results.records["it"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("out", "taskset", "lcbench"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--slow-seeds", type=int, default=30, help="of Syne Tune")
    parser.add_argument("--bayes-seeds", type=int, default=30, help="0 leaves it out")
    given = parser.parse_args()
    rows = []
    fewer = {"Syne Tune": given.slow_seeds, "asha with bayes": given.bayes_seeds}
    for name, table in tables(given.taskset, given.lcbench).items():
        row = {"table": name}
        unit = full_cost(*table)
        for label, (agent, trainings) in AGENTS.items():
            seeds = fewer.get(label, given.seeds)
            if not seeds:
                continue
            measure = partial(regrets, agent, range(seeds), trainings * unit, *table)
            row[label] = mean(kept(given.out, f"{name}-{label}-{seeds}", measure), 4)
        rows.append(row)
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
