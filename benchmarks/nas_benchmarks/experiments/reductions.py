"""What the reductions paper's experiments share: the protocol, the usual figure, and claims."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from nas_benchmarks.experiments.experiment import POINTS, SHARE, Experiment, Reading
from nas_benchmarks.reporting import curves, fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Says
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method

BANDIT = "NB101Bandit-v0"
EDITOR = "NB101Editor-v0"
TREE = "NB101Tree-v0"
REDUCTION = ("reduction", "horizon", "start", "stop_action")
EARLY = 0.1  # "At first" means after this share of the budget.


def draw_curves(groups: Groups, title: str = "") -> list[Figure]:
    figure, ax = plots.panel(title)
    plots.draw_best(ax, groups, "test", "cost", None)
    return [figure]


experiment = partial(
    Experiment,
    draw=draw_curves,
    caption="Test accuracy of the chosen cell: the mean and one standard deviation over seeds.",
    seeds=1000,
    rules={"cost": 5e6},
    quick_rules={"cost": 2e5, "patience": 200},
)


def editor(settings: dict[str, Any] | None = None, **env_kwargs: Any) -> Method:
    return Method(EDITOR, "reinforce", settings or {}, env_kwargs)


def under_adam(methods: dict[str, Method]) -> Reading:
    """The paper names no optimiser. Sequential reductions use SGD because it gives the paper's
    result that a random-start Editor does not get stuck."""
    changed = {
        label: replace(method, settings=method.settings | {"optimizer": "adam"})
        for label, method in methods.items()
        if method.env != BANDIT
    }
    return Reading("SGD; with Adam", "Adam", changed)


def budget(groups: Groups) -> float:
    return float(curves.first(groups).protocol["budget"]["cost"])


def accuracy(groups: Groups, label: str, early: bool = False) -> Floats:
    """Return the test accuracy of each seed's chosen cell, in points."""
    when = EARLY * budget(groups) if early else math.inf
    return 100 * fairness.counted(groups, "test", "cost", [when])[label][:, 0]


def compared(
    groups: Groups, text: str, a: str, b: str, says: Says = "better", early: bool = False
) -> Claim:
    gap = stats.difference(accuracy(groups, a, early), accuracy(groups, b, early))
    when = f"at {EARLY:.0%} of the budget" if early else "at the end"
    return Claim(text, f"{a} minus {b}, {when}", gap, says, POINTS)


def stuck(groups: Groups, text: str, label: str, says: Says, beyond: float = 0) -> Claim:
    share = stats.share([record.stop == "stuck" for record in groups[label]])
    measure = f"share of {label} runs that get stuck"
    if beyond:
        measure += f", minus {beyond}"
    return Claim(text, measure, stats.less(share, beyond), says, SHARE)
