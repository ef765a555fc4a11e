"""What `bayes` gains on NAS-Bench-201 from metrics that are known without training.

python benchmarks/quality/proxies.py OUT DOWNLOADS
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from kept import kept, mean
from tabulate import tabulate

from nas_benchmarks import compare
from nas_gym.kernels.jit import Array
from nas_gym.tasks.nb201 import CELLS, CLASSES, PROXIES, NB201Task

SEEDS = 100


class Misleading(NB201Task):
    """Its proxies are negated, or are those of other cells."""

    def __init__(self, dataset: str, data: str, how: str) -> None:
        super().__init__(dataset, data, proxies=PROXIES)
        self._how = how
        self._others = np.random.default_rng(0).permutation(CELLS)

    def known_metrics(self, architectures: Array, names: Sequence[str]) -> Array:
        if self._how == "reversed":
            return -super().known_metrics(architectures, names)
        others = self.listing()[0][self._others[self.space.keys(architectures)]]
        return super().known_metrics(others.astype(np.int64), names)


def regrets(task: NB201Task, queries: int, arguments: dict[str, Any]) -> list[float | None]:
    results = compare(task, ["bayes"], seeds=SEEDS, queries=queries, env_kwargs=arguments)
    return [record.regret for record in results.records["bayes"]]


def main(out: Path, data: str) -> None:
    table: dict[str, dict[str, str]] = {}
    for dataset in CLASSES:
        task = NB201Task(dataset, data, proxies=PROXIES)
        latencies = task.named_metrics(task.listing()[0].astype(np.int64), ["fpga_latency"])
        limit = {"limit": f"fpga_latency<={np.quantile(latencies, 0.25)}"}
        known = {"known": PROXIES}
        searches: dict[str, tuple[NB201Task, int, dict[str, Any]]] = {
            "15 queries": (task, 15, {}),
            "15 queries, proxies known": (task, 15, known),
            "50 queries": (task, 50, {}),
            "50 queries, proxies shuffled": (Misleading(dataset, data, "shuffled"), 50, known),
            "50 queries, proxies reversed": (Misleading(dataset, data, "reversed"), 50, known),
            "30 queries, latency bought": (task, 30, limit),
            "30 queries, latency known": (task, 30, limit | {"known": "fpga_latency"}),
        }
        for label, search in searches.items():
            found = kept(out, f"{dataset} {label}", partial(regrets, *search))
            table.setdefault(label, {"search": label})[dataset] = mean(found, 2)
    print(tabulate(table.values(), "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
