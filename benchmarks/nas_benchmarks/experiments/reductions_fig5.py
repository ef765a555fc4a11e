"""Reductions paper, Figure 5: an EVAL action against episodes of fixed length."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim

FIXED = {f"H={horizon}": paper.editor(horizon=horizon) for horizon in (7, 12, 21)}
METHODS = {"EVAL": paper.editor(horizon=256, stop_action=True), **FIXED}


def judge(groups: Groups) -> list[Claim]:
    return [
        *(paper.compared(groups, "Fixed lengths beat EVAL", a, "EVAL") for a in FIXED),
        paper.compared(groups, "Longer episodes do better", "H=12", "H=7"),
        paper.compared(groups, "Longer episodes do better", "H=21", "H=12"),
    ]


EXPERIMENT = paper.experiment(
    METHODS, judge=judge, varied=paper.REDUCTION, reading=paper.under_adam(METHODS)
)
