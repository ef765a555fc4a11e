"""Reductions paper, Figure 2: Bandit and Editor against random search and evolution."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups
from nas_benchmarks.reporting.stats import Floats
from nas_gym.search.record import Record

MOMENTS = np.geomspace(0.004, 1, 50)  # Shares of the budget at which panel b looks.


def shorten(record: Record) -> Record:
    """Keep the improvements, and the latest evaluation at each moment."""
    moments = MOMENTS * record.protocol["budget"]["cost"]
    latest = np.searchsorted(record.history["cost"], moments, "right") - 1
    return record.select(np.union1d(record.improving(), latest[latest >= 0]))


def sampled(groups: Groups, label: str) -> Floats:
    return stats.latest(groups[label], "test", "cost", MOMENTS * paper.budget(groups))


def draw(groups: Groups) -> Figure:
    figure, (a, b, c) = plots.panels(1, 3)
    plots.draw_best(a, groups, "test", "cost", None)
    grid = MOMENTS * paper.budget(groups)
    plots.draw_bands(b, grid, {label: sampled(groups, label) for label in groups}, None)
    b.set(xscale="log", xlabel=a.get_xlabel(), ylabel="test score of the latest evaluation")
    plots.draw_final(c, groups, "test")
    for ax, title in zip((a, b, c), ("(a) chosen", "(b) sampled", "(c) final"), strict=True):
        ax.set_title(title)
    return figure


def judge(groups: Groups) -> list[Claim]:
    learners = ("Bandit", "Editor")
    late = {label: 100 * sampled(groups, label)[:, -1] for label in groups}
    final = {label: paper.accuracy(groups, label) for label in groups}

    def samples(text: str, a: str, b: str, spread: bool = False) -> Claim:
        what = "standard deviation" if spread else "mean"
        gap = stats.difference(late[a], late[b], np.std if spread else np.mean)
        return Claim(text, f"{what} of the last evaluation, {a} less {b}", gap)

    def tail(label: str) -> Claim:
        gap = stats.difference(final[label], final["RE"], partial(np.percentile, q=5))
        return Claim(
            "RE has a longer tail of poor results", f"5th percentile, {label} less RE", gap
        )

    along = 100 * sampled(groups, "RS")
    drift = stats.mean(along[:, -10:].mean(1) - along[:, -30:-20].mean(1))
    return [
        *(paper.ahead(groups, "All beat random search", a, "RS") for a in ("RE", *learners)),
        *(paper.ahead(groups, "RE is quicker at first", "RE", b, early=True) for b in learners),
        *(paper.ahead(groups, "Both RL methods pass RE in the end", a, "RE") for a in learners),
        Claim("Random search samples at a constant level", "late less early", drift, -0.5, 0.5),
        samples("Bandit samples worse cells than RE", "RE", "Bandit"),
        samples("Bandit samples more tightly than RE", "RE", "Bandit", spread=True),
        *(samples("Editor samples the best cells", "Editor", b) for b in ("RE", "Bandit")),
        *(samples("Editor samples most tightly", a, "Editor", True) for a in ("RE", "Bandit")),
        *map(tail, learners),
    ]


EXPERIMENT = paper.experiment(
    {
        "RS": Method(paper.BANDIT, "random"),
        "RE": Method(paper.BANDIT, "evolution"),
        "Bandit": Method(paper.BANDIT, "reinforce"),
        "Editor": paper.editor(),
    },
    draw=draw,
    judge=judge,
    caption="RS is random search and RE regularized evolution. Bands are one standard deviation.",
    varied=paper.REDUCTION,
    keep="evaluations",
    shorten=shorten,
)


if __name__ == "__main__":
    run_as_script(__file__)
