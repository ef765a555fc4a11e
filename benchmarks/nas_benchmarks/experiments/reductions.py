"""The reductions paper's experiments: what they share, and then each in turn."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments.experiment import POINTS, SHARE, Experiment, Reading
from nas_benchmarks.reporting import curves, fairness, plots, stats, trials
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Estimate, Says, Tables
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method
from nas_gym.kernels.jit import Array
from nas_gym.nb101.cell import EDGES, VERTICES
from nas_gym.search.record import Record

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
    value, low, high = (x - beyond for x in share)
    return Claim(text, measure, Estimate(value, low, high), says, SHARE)


# Figure 2: Bandit and Editor against random search and evolution.

MOMENTS = np.geomspace(0.004, 1, 50)  # Shares of the budget at which panel b looks.
TAIL = 0.1  # The share of runs that make up the tail of panel c.
MAIN_METHODS = {
    "RS": Method(BANDIT, "random"),
    "RE": Method(BANDIT, "evolution"),
    "Bandit": Method(BANDIT, "reinforce"),
    "Editor": editor(),
}


def shorten_fig2(record: Record) -> Record:
    """Keep the improvements, and the latest evaluation at each moment."""
    moments = MOMENTS * record.protocol["budget"]["cost"]
    latest = np.searchsorted(record.history["cost"], moments, "right") - 1
    return record.select(np.union1d(record.improving(), latest[latest >= 0]))


def sampled(groups: Groups, label: str) -> Floats:
    return curves.latest(groups[label], "test", "cost", MOMENTS * budget(groups))


def draw_fig2(groups: Groups) -> list[Figure]:
    second, b = plots.panel("(b) sampled")
    third, c = plots.panel("(c) final")
    grid = MOMENTS * budget(groups)
    samples = {label: sampled(groups, label) for label in groups}
    plots.draw_bands(b, grid, samples, None, steps=False)
    test = Score.of(curves.first(groups)).name("test")
    b.set(xlabel=plots.axis_name(groups, "cost"), ylabel=f"latest {test}")
    plots.log_x(b)
    plots.draw_final(c, fairness.at_the_end(groups, "test"), test)
    return [*draw_curves(groups, "(a) chosen"), second, third]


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


def judge_fig2(groups: Groups) -> list[Claim]:
    learners = ("Bandit", "Editor")
    along = {k: 100 * sampled(groups, k) for k in groups}

    def tail(label: str) -> Claim:
        ours, theirs = (stats.tail_terms(accuracy(groups, k), TAIL) for k in (label, "RE"))
        measure = f"mean of the worst {TAIL:.0%} of runs, {label} minus RE"
        gap = stats.difference(ours, theirs)
        return Claim("RE has a longer tail of poor results", measure, gap, "better", POINTS)

    drift = stats.mean(along["RS"][:, -10:].mean(1) - along["RS"][:, -30:-20].mean(1))
    claims = [
        *(compared(groups, "All beat random search", a, "RS") for a in ("RE", *learners)),
        *(compared(groups, "RE is quicker at first", "RE", b, early=True) for b in learners),
        *(compared(groups, "Both RL methods pass RE in the end", a, "RE") for a in learners),
        Claim("RS samples at a constant level", "late minus early", drift, "equal", POINTS),
        *sample_claims({k: rows[:, -1:] for k, rows in along.items()}, "the last evaluation"),
        *map(tail, learners),
    ]
    return list(map(_spelt_out, claims))


REDUCTIONS_FIG2 = experiment(
    MAIN_METHODS,
    draw=draw_fig2,
    judge=judge_fig2,
    caption=(
        "RS is random search and RE regularized evolution. Bands are one standard deviation. "
        "In (b) a sample is a new cell; reductions-samples counts cached ones too."
    ),
    varied=REDUCTION,
    keep="evaluations",
    shorten=shorten_fig2,
    reading=under_adam(MAIN_METHODS),
)


# Figure 2b under its other reading: a sample is any valid proposal, even a cached one.

LAST = 200
SAMPLERS = {label: method for label, method in MAIN_METHODS.items() if label != "RS"}


def shorten_samples(record: Record) -> Record:
    valid = np.flatnonzero(record.history["valid"])
    new = trials.evaluations(record)
    return record.select(np.unique(np.r_[record.improving(), valid[-LAST:], new[-LAST:]]))


def late_samples(groups: Groups) -> dict[str, Floats]:
    """Return the test accuracy of each search's last samples, in points."""
    count = min(LAST, *(len(record.history["test"]) for record in curves.every(groups)))
    return {k: 100 * np.array([r.history["test"][-count:] for r in rs]) for k, rs in groups.items()}


def draw_samples(groups: Groups) -> list[Figure]:
    figure, ax = plots.panel()
    styles = plots.styles_of(groups)
    shares = np.linspace(0, 1, 401)
    for label, samples in late_samples(groups).items():
        ax.plot(np.quantile(samples, shares), shares, linewidth=1.2, **styles[label])
    ax.set(xlabel="test accuracy (%)", ylabel="share of late samples at or below", xlim=(88, 95))
    plots.legend(ax, groups)
    return [figure]


def judge_samples(groups: Groups) -> list[Claim]:
    claims = sample_claims(late_samples(groups), f"the last {LAST} valid proposals")
    new = {k: [r.select(trials.evaluations(r)[-LAST:]) for r in rs] for k, rs in groups.items()}
    if any((np.diff(record.history["queries"]) != 1).any() for record in curves.every(new)):
        return claims  # An earlier version did not keep the last new cells.
    pairs = zip(claims, sample_claims(late_samples(new), ""), strict=True)
    return [c.unless("counting cached proposals; with new cells only", other) for c, other in pairs]


REDUCTIONS_SAMPLES = experiment(
    SAMPLERS,
    draw=draw_samples,
    judge=judge_samples,
    caption=f"The last {LAST} valid proposals of every search.",
    seeds=100,
    varied=REDUCTION,
    keep="proposals",
    shorten=shorten_samples,
    reading=under_adam(SAMPLERS),
)


# Figure 3: independent logits against latent linear policies.

LATENT = {
    f"Latent-{size}": Method(BANDIT, "reinforce", {"policy": "latent", "latent": size})
    for size in (8, 16, 32)
}


def judge_fig3(groups: Groups) -> list[Claim]:
    text = "Latent policies equal direct ones"
    return [compared(groups, text, a, "Direct", "equal") for a in LATENT]


REDUCTIONS_FIG3 = experiment({"Direct": Method(BANDIT, "reinforce"), **LATENT}, judge=judge_fig3)


# Figure 4: Tree, and Editor from a zero or a random start.

FIXED_STARTS = ("Tree", "Editor zero")
RANDOM_START = "Editor random"
STARTS = {
    "Tree": Method(TREE, "reinforce"),
    "Editor zero": editor(start="zero"),
    RANDOM_START: editor(),
}


def judge_fig4(groups: Groups) -> list[Claim]:
    quicker = "Fixed starts are quicker at first"
    return [
        *(compared(groups, quicker, a, RANDOM_START, early=True) for a in FIXED_STARTS),
        *(stuck(groups, "Fixed starts get stuck", a, "better", 0.5) for a in FIXED_STARTS),
        stuck(groups, "Random starts do not get stuck", RANDOM_START, "equal"),
        *(compared(groups, "Random starts end best", RANDOM_START, b) for b in FIXED_STARTS),
    ]


REDUCTIONS_FIG4 = experiment(STARTS, judge=judge_fig4, varied=REDUCTION, reading=under_adam(STARTS))


# Figure 5: an EVAL action against episodes of fixed length.

FIXED_LENGTHS = {f"H={horizon}": editor(horizon=horizon) for horizon in (7, 12, 21)}
ENDINGS = {"EVAL": editor(horizon=256, stop_action=True), **FIXED_LENGTHS}


def judge_fig5(groups: Groups) -> list[Claim]:
    return [
        *(compared(groups, "Fixed lengths beat EVAL", a, "EVAL") for a in FIXED_LENGTHS),
        compared(groups, "Longer episodes do better", "H=12", "H=7"),
        compared(groups, "Longer episodes do better", "H=21", "H=12"),
    ]


REDUCTIONS_FIG5 = experiment(
    ENDINGS, judge=judge_fig5, varied=REDUCTION, reading=under_adam(ENDINGS)
)


# Figure 6: penalising invalid cells, or skipping them.

POLICY_SAMPLES = 16  # The last proposals of each search stand for its trained policy.


def shorten_fig6(record: Record) -> Record:
    last = np.arange(len(record.history["valid"]))[-POLICY_SAMPLES - 1 :]
    return record.select(np.union1d(record.improving(), last))


def last(records: list[Record], column: str) -> Array:
    """Leaves out the very last proposal, which is always valid, since it spent the budget."""
    return np.array([record.history[column][-POLICY_SAMPLES - 1 : -1] for record in records])


def matrices(choices: Array) -> Array:
    filled = np.full((*choices.shape[:-1], VERTICES, VERTICES), np.nan)
    filled[..., *np.triu_indices(VERTICES, 1)] = choices[..., : len(EDGES)]
    return filled


def draw_fig6(groups: Groups) -> list[Figure]:
    figures = []
    for letter, (label, records) in zip("abc", groups.items(), strict=True):
        figure = Figure(figsize=(plots.WIDTH, 1.9), layout="constrained")
        figures.append(figure)
        left, right = figure.subplots(1, 2)
        cells = matrices(last(records, "choices"))
        side = VERTICES + 1
        sheet = np.ones((4 * side, 4 * side, 3))
        for k, (cell, valid) in enumerate(zip(cells[0], last(records, "valid")[0], strict=True)):
            colour = np.array((0, 0.55, 0.4) if valid else (0.8, 0.15, 0))
            ink = np.where(cell == 1, 1, 0.15)[..., None]
            sheet[k // 4 * side :, k % 4 * side :][:VERTICES, :VERTICES] = 1 - ink * (1 - colour)
        left.imshow(sheet)
        left.set_axis_off()
        title = f"({letter}) {label}: {last(records, 'valid').mean():.0%} valid"
        figure.suptitle(title, fontsize=plots.FONT + 1)
        bar = figure.colorbar(right.imshow(cells.mean((0, 1)), vmin=0, vmax=1), shrink=0.7)
        bar.set_ticks([0, 1])
        right.set_xlabel("to vertex", fontsize=plots.FONT)
        right.set_ylabel("from vertex", fontsize=plots.FONT)
        for ax in (right, bar.ax):
            ax.tick_params(labelsize=plots.FONT - 1)
    return figures + draw_curves(groups, "(d)")


def judge_fig6(groups: Groups) -> list[Claim]:
    valid = {label: last(records, "valid").mean(1) for label, records in groups.items()}

    def mostly(text: str, label: str) -> Claim:
        excess = stats.mean(valid[label] - 0.5)
        return Claim(text, f"valid share of {label}, minus 0.5", excess, "better", SHARE)

    return [
        mostly("Uniform encodings are mostly valid", "Uniform"),
        mostly("A penalty gives mostly valid cells", "Penalise"),
        Claim(
            "Skipping gives more invalid cells than uniform",
            "valid share, Uniform minus Skip",
            stats.difference(valid["Uniform"], valid["Skip"]),
            "better",
            SHARE,
        ),
    ]


def tables_fig6(groups: Groups) -> Tables:
    gap = compared(groups, "", "Skip", "Penalise")
    row = {"measure": gap.measure, "effect": gap.figure, "found": gap.difference}
    return {"Panel (d), which the paper calls inconclusive, and so gets no verdict": [row]}


REDUCTIONS_FIG6 = experiment(
    {
        "Uniform": Method(BANDIT, "random", env_kwargs={"sampler": "encodings"}),
        "Penalise": Method(BANDIT, "reinforce", {"invalid": "penalise"}),
        "Skip": Method(BANDIT, "reinforce"),
    },
    draw=draw_fig6,
    judge=judge_fig6,
    caption=(
        "Left: the last 16 adjacency matrices of the first seed, green if valid and red if not. "
        "Right: edge probabilities over the last 16 of every seed. Bands: one standard deviation."
    ),
    varied=("sampler",),
    keep="proposals",
    shorten=shorten_fig6,
    tables=tables_fig6,
)


# Appendix A.2: the logarithmic, cubic and raw reward maps, on Bandit.


def judge_rewards(groups: Groups) -> list[Claim]:
    return [
        compared(groups, "The cube does as well as the logarithm", "cube", "log", "equal"),
        compared(groups, "Raw accuracy does worse", "raw", "log", "worse"),
    ]


REDUCTIONS_REWARDS = experiment(
    {
        reward: Method(BANDIT, "reinforce", env_kwargs={"reward": reward})
        for reward in ("log", "cube", "raw")
    },
    judge=judge_rewards,
    varied=("reward",),
)


# Appendix A.4: regularized evolution with and without 5% fresh samples.


def judge_fresh(groups: Groups) -> list[Claim]:
    return [
        stuck(groups, "Plain evolution often gets stuck", "no fresh", "better"),
        stuck(groups, "Fresh samples prevent that", "5% fresh", "equal"),
    ]


REDUCTIONS_FRESH = experiment(
    {
        "no fresh": Method(BANDIT, "evolution", {"fresh": 0.0}),
        "5% fresh": Method(BANDIT, "evolution"),
    },
    judge=judge_fresh,
)


# The random-start Editor, changing one at a time each thing that the reductions paper omits.

ADAM = {"optimizer": "adam"}
READINGS = {
    "default": editor(),
    "rate 0.01": editor({"learning_rate": 0.01}),
    "no-op edits": editor({"mask": False}),
    "Adam": editor(ADAM),
    "Adam, no-op edits": editor(ADAM | {"mask": False}),
    "Adam, cache by encoding": Method(EDITOR, "reinforce", ADAM, rules={"key": "encoding"}),
    "MLP": editor({"policy": "mlp"}),
}


def judge_readings(groups: Groups) -> list[Claim]:
    return [
        *(stuck(groups, "Random starts do not get stuck", k, "equal") for k in READINGS),
        compared(groups, "A neural network brings no benefit", "MLP", "default", "no better"),
    ]


REDUCTIONS_READINGS = experiment(
    READINGS,
    judge=judge_readings,
    seeds=100,
    varied=("cache",),
    reading=under_adam({label: READINGS[label] for label in ("default", "MLP")}),
)
