"""What the Evo-NAS paper's counting experiments share: the protocol, the agents, and claims."""

import math
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from nas_benchmarks.experiments.experiment import Experiment, Method
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups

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


def draw_best(ax: Axes, groups: Groups, title: str) -> None:
    plots.draw_best(ax, groups, "score", "proposals", LEVEL, log=False)
    ax.set(title=title, xlabel="trials", ylabel="best reward so far")


def ahead(groups: Groups, text: str, a: str, b: str, trials: float = math.inf) -> Claim:
    first, second = (stats.best_so_far(groups[x], "score", "proposals", [trials]) for x in (a, b))
    when = "at the end" if trials == math.inf else f"after {trials:,} trials"
    return Claim(text, f"{a} less {b}, {when}", stats.difference(first[:, 0], second[:, 0]))
