"""Figure 2b under its other reading: a sample is any valid proposal, even a cached one."""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments import reductions_fig2
from nas_benchmarks.reporting import curves, plots, trials
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.reporting.stats import Floats
from nas_gym.search.record import Record

LAST = 200
METHODS = {label: method for label, method in reductions_fig2.METHODS.items() if label != "RS"}


def shorten(record: Record) -> Record:
    valid = np.flatnonzero(record.history["valid"])
    new = trials.evaluations(record)
    return record.select(np.unique(np.r_[record.improving(), valid[-LAST:], new[-LAST:]]))


def late(groups: Groups) -> dict[str, Floats]:
    """Return the test accuracy of each search's last samples, in points."""
    count = min(LAST, *(len(record.history["test"]) for record in curves.every(groups)))
    return {k: 100 * np.array([r.history["test"][-count:] for r in rs]) for k, rs in groups.items()}


def draw(groups: Groups) -> list[Figure]:
    figure, ax = plots.panel()
    styles = plots.styles_of(groups)
    shares = np.linspace(0, 1, 401)
    for label, samples in late(groups).items():
        ax.plot(np.quantile(samples, shares), shares, linewidth=1.2, **styles[label])
    ax.set(xlabel="test accuracy (%)", ylabel="share of late samples at or below", xlim=(88, 95))
    plots.legend(ax, groups)
    return [figure]


def judge(groups: Groups) -> list[Claim]:
    claims = reductions_fig2.sample_claims(late(groups), f"the last {LAST} valid proposals")
    new = {k: [r.select(trials.evaluations(r)[-LAST:]) for r in rs] for k, rs in groups.items()}
    if any((np.diff(record.history["queries"]) != 1).any() for record in curves.every(new)):
        return claims  # An earlier version did not keep the last new cells.
    pairs = zip(claims, reductions_fig2.sample_claims(late(new), ""), strict=True)
    return [c.unless("counting cached proposals; with new cells only", other) for c, other in pairs]


EXPERIMENT = paper.experiment(
    METHODS,
    draw=draw,
    judge=judge,
    caption=f"The last {LAST} valid proposals of every search.",
    seeds=100,
    varied=paper.REDUCTION,
    keep="proposals",
    shorten=shorten,
    reading=paper.under_adam(METHODS),
)
