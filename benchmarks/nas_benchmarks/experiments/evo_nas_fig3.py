"""Evo-NAS paper, Figure 3: the evolutionary, neural and Evo-NAS agents, and random search."""

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from nas_benchmarks.experiments import evo_nas as paper
from nas_benchmarks.reporting import plots
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim

WINDOW = 50


def draw(groups: Groups) -> list[Figure]:
    figure, ax = plots.panel("Moving average")
    averages = {
        label: sliding_window_view([r.history["score"] for r in records], WINDOW, 1).mean(2)
        for label, records in groups.items()
    }
    trials = WINDOW + np.arange(averages["Random"].shape[1], dtype=float)
    plots.draw_bands(ax, trials, averages, paper.LEVEL, plots.styles_of(paper.AGENTS), steps=False)
    ax.set(xlabel="trials", ylabel=f"reward over {WINDOW} trials")
    return [figure, paper.draw_best(groups, "Best")]


def judge(groups: Groups) -> list[Claim]:
    random, evolution, neural, hybrid = paper.FIGURE_3
    return [
        paper.ahead(groups, "Random search does poorly", evolution, random),
        paper.ahead(groups, "Evolution leads the neural agent at first", evolution, neural, 500),
        paper.ahead(groups, "Evolution leads the neural agent at first", evolution, neural, 1000),
        paper.ahead(groups, "The neural agent passes evolution", neural, evolution),
        paper.ahead(groups, "Evo-NAS starts quickly", hybrid, neural, 500),
        paper.ahead(groups, "Evo-NAS starts quickly", hybrid, neural, 1000),
        *(paper.ahead(groups, "Evo-NAS beats both", hybrid, b) for b in (evolution, neural)),
        *(
            paper.more_efficient(groups, "Evo-NAS needs fewer trials than both", hybrid, b)
            for b in (evolution, neural)
        ),
    ]


EXPERIMENT = paper.experiment(
    {label: paper.method(label) for label in paper.FIGURE_3}, draw, judge, keep="proposals"
)
