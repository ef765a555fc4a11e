"""Reductions paper, A.4: regularized evolution with and without 5% fresh samples."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.study.methods import Method


def judge(groups: Groups) -> list[Claim]:
    return [
        paper.stuck(groups, "Plain evolution often gets stuck", "no fresh", "better"),
        paper.stuck(groups, "Fresh samples prevent that", "5% fresh", "equal"),
    ]


EXPERIMENT = paper.experiment(
    {
        "no fresh": Method(paper.BANDIT, "evolution", {"fresh": 0.0}),
        "5% fresh": Method(paper.BANDIT, "evolution"),
    },
    judge=judge,
)
