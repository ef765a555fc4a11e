"""The Evo-NAS paper's experiments on counting: what they share, and then each in turn."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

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


# Figure 2: REINFORCE against PQT, for the neural and the Evo-NAS agent.

KINDS = {kind: (f"{kind} PQT", f"{kind} REINFORCE") for kind in ("Neural", "Evo-NAS")}
FIGURE_2 = [*KINDS["Neural"], *KINDS["Evo-NAS"], "Random"]


def draw_fig2(groups: Groups) -> list[Figure]:
    return [
        draw_best({label: groups[label] for label in (*pair, "Random")}, kind)
        for kind, pair in KINDS.items()
    ]


def judge_fig2(groups: Groups) -> list[Claim]:
    early = (best(groups, k, EARLY) / best(groups, k) for k in KINDS["Evo-NAS"])
    measure = f"% by which PQT's ratio to REINFORCE after {EARLY:,} trials exceeds the last"
    return [
        *(ahead(groups, "PQT beats REINFORCE", *pair) for pair in KINDS.values()),
        gained("For Evo-NAS, PQT gains most at first", measure, *early),
    ]


EVO_NAS_FIG2 = experiment({label: method(label) for label in FIGURE_2}, draw_fig2, judge_fig2)


# Figure 3: the evolutionary, neural and Evo-NAS agents, and random search.

WINDOW = 50


def draw_fig3(groups: Groups) -> list[Figure]:
    figure, ax = plots.panel("Moving average")
    averages = {
        label: sliding_window_view([r.history["score"] for r in records], WINDOW, 1).mean(2)
        for label, records in groups.items()
    }
    trials = WINDOW + np.arange(averages["Random"].shape[1], dtype=float)
    plots.draw_bands(ax, trials, averages, LEVEL, plots.styles_of(AGENTS), steps=False)
    ax.set(xlabel="trials", ylabel=f"reward over {WINDOW} trials")
    return [figure, draw_best(groups, "Best")]


def judge_fig3(groups: Groups) -> list[Claim]:
    random, evolution, neural, hybrid = FIGURE_3
    return [
        ahead(groups, "Random search does poorly", evolution, random),
        ahead(groups, "Evolution leads the neural agent at first", evolution, neural, 500),
        ahead(groups, "Evolution leads the neural agent at first", evolution, neural, 1000),
        ahead(groups, "The neural agent passes evolution", neural, evolution),
        ahead(groups, "Evo-NAS starts quickly", hybrid, neural, 500),
        ahead(groups, "Evo-NAS starts quickly", hybrid, neural, 1000),
        *(ahead(groups, "Evo-NAS beats both", hybrid, b) for b in (evolution, neural)),
        *(
            more_efficient(groups, "Evo-NAS needs fewer trials than both", hybrid, b)
            for b in (evolution, neural)
        ),
    ]


EVO_NAS_FIG3 = experiment(
    {label: method(label) for label in FIGURE_3}, draw_fig3, judge_fig3, keep="proposals"
)


# How the ranking on learning to count depends on n, which the Evo-NAS paper does not state.

LENGTHS = (10, 20, 50)


def draw_lengths(groups: Groups) -> list[Figure]:
    return [
        draw_best({label: groups[f"{label} n={n}"] for label in AGENTS}, f"n = {n}")
        for n in LENGTHS
    ]


def judge_lengths(groups: Groups) -> list[Claim]:
    pairs = [
        ("Evo-NAS beats both", "Evo-NAS PQT", "Evolutionary"),
        ("Evo-NAS beats both", "Evo-NAS PQT", "Neural PQT"),
        ("The neural agent passes evolution", "Neural PQT", "Evolutionary"),
        ("PQT beats REINFORCE", "Neural PQT", "Neural REINFORCE"),
        ("PQT beats REINFORCE", "Evo-NAS PQT", "Evo-NAS REINFORCE"),
    ]
    early = "Evolution leads the neural agent at first"
    return [
        ahead(groups, early, f"Evolutionary n={n}", f"Neural PQT n={n}", EARLY) for n in LENGTHS
    ] + [ahead(groups, text, f"{a} n={n}", f"{b} n={n}") for text, a, b in pairs for n in LENGTHS]


EVO_NAS_LENGTHS = experiment(
    {f"{label} n={n}": method(label, n) for n in LENGTHS for label in AGENTS},
    draw_lengths,
    judge_lengths,
    varied=("n",),
)


# The neural agents at n = 20, changing one at a time each thing that the Evo-NAS paper omits.

N = 20
LEARNERS = ("Neural PQT", "Neural REINFORCE", "Evo-NAS PQT")
READINGS: dict[str, list[dict[str, Any]]] = {
    "raw advantages": [{}, {"scale": False}, {}],
    "mean entropy": [{"entropy": 0.1 / N}, {"entropy": 0.1 / N}, {"entropy": 0.2 / N}],
    "32 units": [{"hidden": 32}] * 3,
}


def draw_readings(groups: Groups) -> list[Figure]:
    return [
        draw_best({label: groups[f"{label}, {reading}"] for label in LEARNERS}, reading)
        for reading in READINGS
    ]


def judge_readings(groups: Groups) -> list[Claim]:
    early = "Evolution leads the neural agent at first"
    pairs = [
        ("PQT beats REINFORCE", "Neural PQT", "Neural REINFORCE"),
        ("Evo-NAS beats the neural agent", "Evo-NAS PQT", "Neural PQT"),
    ]
    return [
        ahead(groups, text, f"{a}, {reading}", f"{b}, {reading}")
        for text, a, b in pairs
        for reading in READINGS
    ] + [
        ahead(groups, early, "Evolutionary", f"Neural PQT, {reading}", EARLY)
        for reading in READINGS
    ]


EVO_NAS_READINGS = experiment(
    {
        f"{label}, {reading}": method(label, N, **settings)
        for reading, each in READINGS.items()
        for label, settings in zip(LEARNERS, each, strict=True)
    }
    | {"Evolutionary": method("Evolutionary", N)},
    draw_readings,
    judge_readings,
    varied=("n",),
)
