"""Figure 2b under its other reading: a sample is any valid proposal, even a cached one."""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups
from nas_benchmarks.reporting.stats import Floats
from nas_gym.search.record import Record

LAST = 200


def shorten(record: Record) -> Record:
    valid = np.flatnonzero(record.history["valid"])
    return record.select(np.union1d(record.improving(), valid[-LAST:]))


def late(groups: Groups, label: str) -> list[Floats]:
    return [100 * record.history["test"][-LAST:] for record in groups[label]]


def draw(groups: Groups) -> Figure:
    figure, (ax,) = plots.panels(1, 1, width=8)
    for label, style in zip(groups, plots.styles(), strict=False):
        ax.ecdf(np.concatenate(late(groups, label)), **style)
    ax.set(xlabel="test accuracy (%)", ylabel="share of late samples at or below", xlim=(88, None))
    plots.legend(ax, groups)
    return figure


def judge(groups: Groups) -> list[Claim]:
    def claim(text: str, a: str, b: str, spread: bool = False) -> Claim:
        statistic, what = (np.std, "standard deviation") if spread else (np.mean, "mean")
        first, second = ([float(statistic(run)) for run in late(groups, x)] for x in (a, b))
        measure = f"{what} of the last {LAST} valid proposals, {a} less {b}"
        return Claim(text, measure, stats.difference(first, second))

    return [
        claim("Bandit samples worse cells than RE", "RE", "Bandit"),
        claim("Bandit samples more tightly than RE", "RE", "Bandit", spread=True),
        *(claim("Editor samples the best cells", "Editor", b) for b in ("RE", "Bandit")),
    ]


EXPERIMENT = paper.experiment(
    {
        "RE": Method(paper.BANDIT, "evolution"),
        "Bandit": Method(paper.BANDIT, "reinforce"),
        "Editor": paper.editor(),
    },
    draw=draw,
    judge=judge,
    caption=f"The last {LAST} valid proposals of every search.",
    seeds=100,
    varied=paper.REDUCTION,
    keep="proposals",
    shorten=shorten,
)


if __name__ == "__main__":
    run_as_script(__file__)
