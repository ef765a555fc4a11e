"""Choose the task and the budget of the README's first command, on seeds that it does not use.

python benchmarks/quality/first_command.py

Among the tasks that need no download, the rule takes the smallest budget at which four fifths of
the pairs of agents differ, by Welch's t-test with Holm's correction at 5%. Then it takes the first
task on which most pairs do.
"""

import itertools
from typing import Any

import numpy as np
from scipy import stats

from nas_benchmarks import compare
from nas_benchmarks.reporting.stats import holm

AGENTS = ["random", "reinforce", "pqt", "evolution", "evo-nas", "meta-editor"]
TASKS: list[tuple[str, dict[str, Any]]] = [
    ("NBGraph-v0", {}),
    ("Generated-v0", {}),
    ("CountSeq-v0", {"n": 10}),
    ("CountSeq-v0", {}),
]
BUDGETS = (50, 100, 200, 500, 1000)
SEEDS = range(1000, 1020)
ENOUGH = 12  # Of the 15 pairs.


def pairs_apart(env: str, arguments: dict[str, Any], queries: int) -> int:
    results = compare(env, AGENTS, seeds=SEEDS, queries=queries, env_kwargs=arguments)
    scores = [[record.score for record in records] for records in results.records.values()]
    pairs = itertools.combinations(np.array(scores, float), 2)
    p_values = [stats.ttest_ind(a, b, equal_var=False).pvalue for a, b in pairs]
    return int((holm(p_values) < 0.05).sum())


def main() -> None:
    for queries in BUDGETS:
        counts = [pairs_apart(env, arguments, queries) for env, arguments in TASKS]
        print(f"Pairs that differ at {queries} queries, by task: {counts}", flush=True)
        if max(counts) >= ENOUGH:
            print("Chosen:", *TASKS[counts.index(max(counts))], queries)
            return


if __name__ == "__main__":
    main()
