"""Evo-NAS paper, Figure 2: REINFORCE against PQT, for the neural and the Evo-NAS agent."""

from matplotlib.figure import Figure

from nas_benchmarks.experiments import evo_nas as paper
from nas_benchmarks.experiments.experiment import run_as_script
from nas_benchmarks.reporting import plots
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups

KINDS = {kind: (f"{kind} PQT", f"{kind} REINFORCE") for kind in ("Neural", "Evo-NAS")}
LABELS = [*KINDS["Neural"], *KINDS["Evo-NAS"], "Random"]


def draw(groups: Groups) -> Figure:
    figure, axes = plots.panels(1, 2)
    for ax, (kind, pair) in zip(axes, KINDS.items(), strict=True):
        paper.draw_best(ax, {label: groups[label] for label in (*pair, "Random")}, kind)
    return figure


def judge(groups: Groups) -> list[Claim]:
    return [
        *(paper.ahead(groups, "PQT beats REINFORCE", *pair) for pair in KINDS.values()),
        paper.ahead(groups, "For Evo-NAS, PQT gains early", *KINDS["Evo-NAS"], paper.EARLY),
    ]


EXPERIMENT = paper.experiment({label: paper.method(label) for label in LABELS}, draw, judge)


if __name__ == "__main__":
    run_as_script(__file__)
