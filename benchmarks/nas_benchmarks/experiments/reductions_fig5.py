"""Reductions paper, Figure 5: an EVAL action against episodes of fixed length."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import run_as_script
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups

FIXED = {f"H={horizon}": paper.editor(horizon=horizon) for horizon in (7, 12, 21)}


def judge(groups: Groups) -> list[Claim]:
    text = "Fixed lengths do dramatically better than EVAL"
    return [
        *(paper.ahead(groups, text, a, "EVAL", by=paper.MARGIN) for a in FIXED),
        paper.ahead(groups, "Longer episodes do slightly better", "H=12", "H=7"),
        paper.ahead(groups, "Longer episodes do slightly better", "H=21", "H=12"),
    ]


EXPERIMENT = paper.experiment(
    {"EVAL": paper.editor(horizon=256, stop_action=True), **FIXED},
    judge=judge,
    # Beyond this, EVAL's long episodes mostly end in cached cells, and a study takes hours.
    rules={"cost": 2e6},
    varied=paper.REDUCTION,
)


if __name__ == "__main__":
    run_as_script(__file__)
