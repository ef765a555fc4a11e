"""What the reductions paper's experiments share: the protocol, the usual figure, and claims."""

import math
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from nas_benchmarks.experiments.experiment import Experiment, Method
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups
from nas_benchmarks.reporting.stats import Floats

BANDIT, EDITOR, TREE = "NB101Bandit-v0", "NB101Editor-v0", "NB101Tree-v0"
REDUCTION = ("reduction", "horizon", "start", "stop_action")
EARLY = 0.1  # "At first" means after this share of the budget.
MARGIN = 0.05  # In points of test accuracy: a smaller difference is "equal", a larger "dramatic".


def draw_curves(groups: Groups) -> Figure:
    figure, (ax,) = plots.panels(1, 1, width=8)
    plots.draw_best(ax, groups, "test", "cost", None)
    return figure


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


def budget(groups: Groups) -> float:
    return float(next(iter(groups.values()))[0].protocol["budget"]["cost"])


def accuracy(groups: Groups, label: str, early: bool = False) -> Floats:
    """The test accuracy of each seed's chosen cell, in points."""
    when = EARLY * budget(groups) if early else math.inf
    return 100 * stats.best_so_far(groups[label], "test", "cost", [when])[:, 0]


def ahead(groups: Groups, text: str, a: str, b: str, early: bool = False, by: float = 0) -> Claim:
    gap = stats.difference(accuracy(groups, a, early), accuracy(groups, b, early))
    when = f"at {EARLY:.0%} of the budget" if early else "at the end"
    return Claim(text, f"{a} less {b}, {when}", gap, above=by)


def level(groups: Groups, text: str, a: str, b: str) -> Claim:
    claim = ahead(groups, text, a, b)
    return Claim(text, claim.measure, claim.estimate, -MARGIN, MARGIN)


def stuck(groups: Groups, text: str, label: str, mostly: bool) -> Claim:
    share = stats.share([record.stop == "stuck" for record in groups[label]])
    bounds = (0.5, math.inf) if mostly else (-math.inf, 0.05)
    return Claim(text, f"share of {label} runs that get stuck", share, *bounds)
