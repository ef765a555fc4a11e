"""Reductions paper, Figure 4: Tree, and Editor from a zero or a random start."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups

FIXED, RANDOM = ("Tree", "Editor zero"), "Editor random"


def judge(groups: Groups) -> list[Claim]:
    return [
        *(paper.ahead(groups, "Fixed starts are quicker at first", a, RANDOM, True) for a in FIXED),
        *(paper.stuck(groups, "Fixed starts get stuck", label, True) for label in FIXED),
        paper.stuck(groups, "Random starts do not get stuck", RANDOM, False),
        *(paper.ahead(groups, "Random starts end best", RANDOM, b) for b in FIXED),
    ]


EXPERIMENT = paper.experiment(
    {
        "Tree": Method(paper.TREE, "reinforce"),
        "Editor zero": paper.editor(start="zero"),
        RANDOM: paper.editor(),
    },
    judge=judge,
    varied=paper.REDUCTION,
)


if __name__ == "__main__":
    run_as_script(__file__)
