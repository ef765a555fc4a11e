"""Reductions paper, A.2: the logarithmic, cubic and raw reward maps, on Bandit."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.study.methods import Method


def judge(groups: Groups) -> list[Claim]:
    return [
        paper.compared(groups, "The cube does as well as the logarithm", "cube", "log", "equal"),
        paper.compared(groups, "Raw accuracy does worse", "raw", "log", "worse"),
    ]


EXPERIMENT = paper.experiment(
    {
        reward: Method(paper.BANDIT, "reinforce", env_kwargs={"reward": reward})
        for reward in ("log", "cube", "raw")
    },
    judge=judge,
    varied=("reward",),
)
