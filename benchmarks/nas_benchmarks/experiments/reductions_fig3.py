"""Reductions paper, Figure 3: independent logits against latent linear policies."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.study.methods import Method

LATENT = {
    f"Latent-{size}": Method(paper.BANDIT, "reinforce", {"policy": "latent", "latent": size})
    for size in (8, 16, 32)
}


def judge(groups: Groups) -> list[Claim]:
    text = "Latent policies equal direct ones"
    return [paper.compared(groups, text, a, "Direct", "equal") for a in LATENT]


EXPERIMENT = paper.experiment({"Direct": Method(paper.BANDIT, "reinforce"), **LATENT}, judge=judge)
