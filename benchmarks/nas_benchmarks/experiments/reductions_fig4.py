"""Reductions paper, Figure 4: Tree, and Editor from a zero or a random start."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.study.methods import Method

FIXED = ("Tree", "Editor zero")
RANDOM = "Editor random"
METHODS = {
    "Tree": Method(paper.TREE, "reinforce"),
    "Editor zero": paper.editor(start="zero"),
    RANDOM: paper.editor(),
}


def judge(groups: Groups) -> list[Claim]:
    quicker = "Fixed starts are quicker at first"
    return [
        *(paper.compared(groups, quicker, a, RANDOM, early=True) for a in FIXED),
        *(paper.stuck(groups, "Fixed starts get stuck", a, "better", 0.5) for a in FIXED),
        paper.stuck(groups, "Random starts do not get stuck", RANDOM, "equal"),
        *(paper.compared(groups, "Random starts end best", RANDOM, b) for b in FIXED),
    ]


EXPERIMENT = paper.experiment(
    METHODS, judge=judge, varied=paper.REDUCTION, reading=paper.under_adam(METHODS)
)
