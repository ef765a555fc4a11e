"""Reductions paper, A.2: the logarithmic, cubic and raw reward maps, on Bandit."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups


def judge(groups: Groups) -> list[Claim]:
    return [
        paper.level(groups, "The cube does as well as the logarithm", "cube", "log"),
        paper.ahead(groups, "Raw accuracy does worse", "log", "raw"),
    ]


EXPERIMENT = paper.experiment(
    {
        reward: Method(paper.BANDIT, "reinforce", env_kwargs={"reward": reward})
        for reward in ("log", "cube", "raw")
    },
    judge=judge,
    varied=("reward",),
)


if __name__ == "__main__":
    run_as_script(__file__)
