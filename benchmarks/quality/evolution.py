"""The grid from which `evolution` has its defaults, on the tasks that the RL agents were tuned on.

python benchmarks/quality/evolution.py DOWNLOADS [QUERIES]

The figure is normalised regret, as a mean over families and over a quarter, a half and the whole
of the budget. The seeds are not the leaderboard's.
"""

import itertools
import sys

import numpy as np

from nas_agents import make_agent
from nas_benchmarks.api.searching import run_suite
from nas_benchmarks.ranking.tracks import STANDARD, TUNED_ON
from nas_benchmarks.reporting.benchmarks import benchmarks_of
from nas_benchmarks.reporting.overview import Scale, regrets_of
from nas_benchmarks.study.methods import Benchmarks

SEEDS = range(1000, 1100)
GRID = {
    "population": (10, 20, 50, 100),
    "tournament": (3, 10, 30, 100),
    "initial": (5, 10, 20),
    "fresh": (0.05, 0.2),
}


def regret(settings: dict[str, float], families: list[Benchmarks], queries: int) -> float:
    marks = np.array([0.25, 0.5, 1]) * queries
    means = []
    for benchmarks in families:
        agents = {"it": make_agent("evolution", **settings)}
        results = run_suite(benchmarks, agents, seeds=SEEDS, queries=queries)
        each = [regrets_of(b, Scale.of(b), "queries", marks)["it"] for b in benchmarks_of(results)]
        means.append(np.mean(each))
    return float(np.mean(means))


def main() -> None:
    queries = int(sys.argv[2]) if len(sys.argv) > 2 else 100
    families = []
    for family in ("NB201-v0", "LCBench-v0", "NBGraph-v0"):
        benchmarks = STANDARD.benchmarks(family, {"downloads": sys.argv[1]})
        families.append({k: v for k, v in benchmarks.items() if k in TUNED_ON["pqt"]})
    for values in itertools.product(*GRID.values()):
        settings = dict(zip(GRID, values, strict=True))
        print(f"{regret(settings, families, queries):.4f}", settings, flush=True)


if __name__ == "__main__":
    main()
