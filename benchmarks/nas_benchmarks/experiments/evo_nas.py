"""What the Evo-NAS paper's counting experiments share: the protocol, the agents, and claims."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments.experiment import PERCENT, Experiment
from nas_benchmarks.reporting import curves, fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method

LEVEL = 0.7  # The paper's bands. Claims are judged at 95% all the same.
EARLY = 1000  # Trials.
AGENTS = {
    "Random": ("random", {}),
    "Evolutionary": ("evolution", {}),
    "Neural PQT": ("pqt", {}),
    "Evo-NAS PQT": ("evo-nas", {}),
    "Neural REINFORCE": ("reinforce", {}),
    "Evo-NAS REINFORCE": ("evo-nas", {"trainer": "reinforce"}),
}
FIGURE_3 = ("Random", "Evolutionary", "Neural PQT", "Evo-NAS PQT")

experiment = partial(
    Experiment,
    caption="Means over seeds, with 70% intervals. A trial is a proposal, new or repeated.",
    seeds=20,
    rules={"proposals": 4000, "patience": 4000},  # That paper never stops a search early.
    quick_rules={"proposals": 200},
)


def method(label: str, n: int | None = None, **settings: Any) -> Method:
    agent, usual = AGENTS[label]
    return Method("CountSeq-v0", agent, usual | settings, {"n": n} if n else {})


def draw_best(groups: Groups, title: str) -> Figure:
    figure, ax = plots.panel(title)
    plots.draw_best(ax, groups, "score", "proposals", LEVEL, False, plots.styles_of(AGENTS))
    ax.set(xlabel="trials", ylabel="best reward so far")
    return figure


def best(groups: Groups, label: str, trials: float = math.inf) -> Floats:
    return fairness.counted(groups, "score", "proposals", [trials])[label][:, 0]


def gained(text: str, measure: str, a: Floats, b: Floats) -> Claim:
    return Claim(text, measure, stats.gain(a, b), "better", PERCENT)


def ahead(groups: Groups, text: str, a: str, b: str, trials: float = math.inf) -> Claim:
    when = "at the end" if trials == math.inf else f"after {trials:,} trials"
    return gained(
        text, f"% gain of {a} over {b}, {when}", *(best(groups, k, trials) for k in (a, b))
    )


def more_efficient(groups: Groups, text: str, a: str, b: str) -> Claim:
    trials = np.arange(curves.first(groups).proposals) + 1
    found = fairness.counted(groups, "score", "proposals", trials)
    measure = f"% gain of {a} over {b}, averaged over all trials"
    return gained(text, measure, found[a].mean(1), found[b].mean(1))
