"""The early stoppers on TaskSet's twelve text tasks, on which `asha` was tuned.

python benchmarks/quality/stopping.py OUT TASKSET.parquet

Each figure is mean regret as a share of random search's, at the cost of 10 mean trainings.
"""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from kept import kept
from tabulate import tabulate

from nas_benchmarks import compare
from nas_benchmarks.study.environments import environment

TRAININGS = 10
AGENTS = ("random", "syne-tune-asha", "asha", "asha-bayes")
COLUMNS = {"score": "valid_loss", "test": "test_loss", "minimise": True, "fidelity": "step"}


def regrets(agent: str, seeds: int, arguments: dict[str, Any]) -> list[float]:
    cost = TRAININGS * environment("NASTable-v0", arguments).kwargs["task"].mean_cost
    results: Any = compare("NASTable-v0", [agent], seeds=seeds, cost=cost, env_kwargs=arguments)
    return [r.sign * (r.optimum - r.score) for r in results.records[agent]]


@click.command(help=__doc__)
@click.argument("out", type=click.Path(path_type=Path))
@click.argument("taskset")
@click.option("--seeds", default=50)
def main(out: Path, taskset: str, seeds: int) -> None:
    shares = {}
    for name in sorted(pd.read_parquet(taskset, columns=["task"])["task"].unique()):
        table = {"data": taskset, "dataset_column": "task", "dataset": name, "match": "nearest"}
        measures = {agent: partial(regrets, agent, seeds, COLUMNS | table) for agent in AGENTS}
        means = [kept(out, f"{name}-{a}-{seeds}", each).mean() for a, each in measures.items()]
        shares[name] = np.array(means[1:]) / means[0]
    shares["mean"] = np.mean(list(shares.values()), 0)
    rows = [[name, *each] for name, each in shares.items()]
    print(tabulate(rows, ["table", *AGENTS[1:]], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
