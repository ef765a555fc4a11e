"""Evo-NAS paper, 5.2: the neural agent on text, trained by PQT or by REINFORCE."""

from matplotlib.figure import Figure

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import POINTS, by_dataset
from nas_benchmarks.reporting import fairness
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim


def draw(groups: Groups) -> list[Figure]:
    return [
        paper.draw_runs(
            {agent: 100 * tests for agent, tests in fairness.at_the_end(runs, "test").items()},
            dataset,
            "test ROC-AUC (%)",
        )
        for dataset, runs in by_dataset(groups).items()
    ]


def judge(groups: Groups) -> list[Claim]:
    measure = "test ROC-AUC, averaged over the data sets, PQT minus REINFORCE"
    gap = paper.test_gap(groups, "PQT", "REINFORCE")
    return [Claim("PQT beats REINFORCE on text", measure, gap, "better", POINTS)]


EXPERIMENT = paper.experiment(
    paper.methods({"PQT": "pqt", "REINFORCE": "reinforce"}),
    draw,
    judge,
    "An empty circle per search; their mean is filled, with one standard deviation.",
    seeds=5,
)
