"""Evo-NAS paper, Figure 6: validation against test, for accuracy and for ROC-AUC.

Each model is a search of one random trial, and so the chosen one, whose test scores may be read.
"""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import POINTS, by_dataset
from nas_benchmarks.reporting import curves, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.reporting.stats import Floats


def pairs(groups: Groups) -> dict[str, Floats]:
    """Return, for each metric, its validation and test values, a column per model."""
    records = [record for record in groups["Random"] if record.test is not None]
    notes = [
        record.trials[int(record.history["proposals"][record.improving()[-1]])]
        for record in records
    ]
    return {
        "accuracy": np.array([[n[key] for n in notes] for key in ("accuracy", "test_accuracy")]),
        "ROC-AUC": np.array([curves.finals(records, key) for key in ("score", "test")]),
    }


def correlation(values: Floats) -> float:
    spread = values.std(1).prod() if values.size else 0
    return 100 * float(np.cov(values, bias=True)[0, 1] / spread) if spread else 0.0


def draw(groups: Groups) -> list[Figure]:
    figures = []
    for dataset, runs in by_dataset(groups).items():
        for metric, values in pairs(runs).items():
            figure, ax = plots.panel(f"{dataset}: correlation {correlation(values):.2f}%")
            ax.plot(*values, "o", ms=3)
            ax.set(xlabel=f"validation {metric}", ylabel=f"test {metric}")
            figures.append(figure)
    return figures


def judge(groups: Groups) -> list[Claim]:
    def claim(dataset: str, runs: Groups) -> Claim:
        right, area = pairs(runs).values()
        gap = stats.jackknife(
            lambda models: correlation(area[:, models]) - correlation(right[:, models]),
            area.shape[1],
        )
        measure = f"correlation (%) of validation and test on {dataset}, ROC-AUC minus accuracy"
        return Claim("ROC-AUC is the less noisy reward", measure, gap, "better", POINTS)

    return [claim(*entry) for entry in by_dataset(groups).items()]


EXPERIMENT = paper.experiment(
    paper.methods({"Random": "random"}, ("complaints",)),
    draw,
    judge,
    "A point per random model.",
    seeds=30,
    rules={"queries": 1},
    quick_rules={},
    budgets=("queries",),
)
