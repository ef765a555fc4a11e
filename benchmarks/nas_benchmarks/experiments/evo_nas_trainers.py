"""Evo-NAS paper, 5.2: the neural agent on text, trained by PQT or by REINFORCE."""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import by_dataset, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups


def draw(groups: Groups) -> Figure:
    each = by_dataset(groups)
    figure, axes = plots.panels(1, len(each), width=3.8)
    for ax, (dataset, runs) in zip(axes, each.items(), strict=True):
        tests = {agent: 100 * stats.finals(records, "test") for agent, records in runs.items()}
        paper.draw_runs(ax, tests, dataset, "test ROC-AUC (%)")
    return figure


def judge(groups: Groups) -> list[Claim]:
    gains = [
        100 * (stats.finals(runs["PQT"], "test") / stats.finals(runs["REINFORCE"], "test") - 1)
        for runs in by_dataset(groups).values()
    ]
    measure = "relative gain (%) in test ROC-AUC over the data sets; the paper's is 1.13"
    return [Claim("PQT beats REINFORCE on text", measure, stats.mean(np.mean(gains, 0)))]


EXPERIMENT = paper.experiment(
    paper.methods({"PQT": "pqt", "REINFORCE": "reinforce"}),
    draw,
    judge,
    "An empty circle per search; their mean is filled, with one standard deviation.",
    seeds=5,
)


if __name__ == "__main__":
    run_as_script(__file__)
