"""Evo-NAS paper, Figure 2: REINFORCE against PQT, for the neural and the Evo-NAS agent."""

from matplotlib.figure import Figure

from nas_benchmarks.experiments import evo_nas as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim

KINDS = {kind: (f"{kind} PQT", f"{kind} REINFORCE") for kind in ("Neural", "Evo-NAS")}
LABELS = [*KINDS["Neural"], *KINDS["Evo-NAS"], "Random"]


def draw(groups: Groups) -> list[Figure]:
    return [
        paper.draw_best({label: groups[label] for label in (*pair, "Random")}, kind)
        for kind, pair in KINDS.items()
    ]


def judge(groups: Groups) -> list[Claim]:
    early = (paper.best(groups, k, paper.EARLY) / paper.best(groups, k) for k in KINDS["Evo-NAS"])
    measure = f"% by which PQT's ratio to REINFORCE after {paper.EARLY:,} trials exceeds the last"
    return [
        *(paper.ahead(groups, "PQT beats REINFORCE", *pair) for pair in KINDS.values()),
        paper.gained("For Evo-NAS, PQT gains most at first", measure, *early),
    ]


EXPERIMENT = paper.experiment({label: paper.method(label) for label in LABELS}, draw, judge)
