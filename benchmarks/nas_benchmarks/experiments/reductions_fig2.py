"""Reductions paper, Figure 2: Bandit and Editor against random search and evolution."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import POINTS
from nas_benchmarks.reporting import curves, fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method
from nas_gym.search.record import Record

MOMENTS = np.geomspace(0.004, 1, 50)  # Shares of the budget at which panel b looks.
TAIL = 0.1  # The share of runs that make up the tail of panel c.
METHODS = {
    "RS": Method(paper.BANDIT, "random"),
    "RE": Method(paper.BANDIT, "evolution"),
    "Bandit": Method(paper.BANDIT, "reinforce"),
    "Editor": paper.editor(),
}


def shorten(record: Record) -> Record:
    """Keep the improvements, and the latest evaluation at each moment."""
    moments = MOMENTS * record.protocol["budget"]["cost"]
    latest = np.searchsorted(record.history["cost"], moments, "right") - 1
    return record.select(np.union1d(record.improving(), latest[latest >= 0]))


def sampled(groups: Groups, label: str) -> Floats:
    return curves.latest(groups[label], "test", "cost", MOMENTS * paper.budget(groups))


def draw(groups: Groups) -> list[Figure]:
    second, b = plots.panel("(b) sampled")
    third, c = plots.panel("(c) final")
    grid = MOMENTS * paper.budget(groups)
    samples = {label: sampled(groups, label) for label in groups}
    plots.draw_bands(b, grid, samples, None, steps=False)
    test = Score.of(curves.first(groups)).name("test")
    b.set(xlabel=plots.axis_name(groups, "cost"), ylabel=f"latest {test}")
    plots.log_x(b)
    plots.draw_final(c, fairness.at_the_end(groups, "test"), test)
    return [*paper.draw_curves(groups, "(a) chosen"), second, third]


def sample_claims(late: dict[str, Floats], what: str) -> list[Claim]:
    """Return the claims of panel b, given each method's late samples in points, a row per seed."""

    def higher(text: str, a: str, b: str) -> Claim:
        gap = stats.difference(late[a].mean(1), late[b].mean(1))
        return Claim(text, f"mean of {what}, {a} minus {b}", gap, "better", POINTS)

    def tighter(text: str, a: str, b: str) -> Claim:
        gap = stats.difference(stats.spread_terms(late[b]), stats.spread_terms(late[a]))
        return Claim(text, f"spread of {what}, {b} minus {a}", gap, "better", POINTS)

    claims = [
        higher("RE samples better cells than Bandit", "RE", "Bandit"),
        tighter("Bandit samples more tightly than RE", "Bandit", "RE"),
        *(higher("Editor samples the best cells", "Editor", b) for b in ("RE", "Bandit")),
        *(tighter("Editor samples most tightly", "Editor", b) for b in ("RE", "Bandit")),
    ]
    return list(map(_spelt_out, claims))


def _spelt_out(claim: Claim) -> Claim:
    """The figure keeps the paper's short labels, and the claims use words."""
    text, measure = (
        each.replace("RE", "evolution").replace("RS", "random search")
        for each in (claim.text, claim.measure)
    )
    return replace(claim, text=text[0].upper() + text[1:], measure=measure)


def judge(groups: Groups) -> list[Claim]:
    learners = ("Bandit", "Editor")
    along = {k: 100 * sampled(groups, k) for k in groups}

    def tail(label: str) -> Claim:
        ours, theirs = (stats.tail_terms(paper.accuracy(groups, k), TAIL) for k in (label, "RE"))
        measure = f"mean of the worst {TAIL:.0%} of runs, {label} minus RE"
        gap = stats.difference(ours, theirs)
        return Claim("RE has a longer tail of poor results", measure, gap, "better", POINTS)

    drift = stats.mean(along["RS"][:, -10:].mean(1) - along["RS"][:, -30:-20].mean(1))
    claims = [
        *(paper.compared(groups, "All beat random search", a, "RS") for a in ("RE", *learners)),
        *(paper.compared(groups, "RE is quicker at first", "RE", b, early=True) for b in learners),
        *(paper.compared(groups, "Both RL methods pass RE in the end", a, "RE") for a in learners),
        Claim("RS samples at a constant level", "late minus early", drift, "equal", POINTS),
        *sample_claims({k: rows[:, -1:] for k, rows in along.items()}, "the last evaluation"),
        *map(tail, learners),
    ]
    return list(map(_spelt_out, claims))


EXPERIMENT = paper.experiment(
    METHODS,
    draw=draw,
    judge=judge,
    caption=(
        "RS is random search and RE regularized evolution. Bands are one standard deviation. "
        "In (b) a sample is a new cell; reductions-samples counts cached ones too."
    ),
    varied=paper.REDUCTION,
    keep="evaluations",
    shorten=shorten,
    reading=paper.under_adam(METHODS),
)
