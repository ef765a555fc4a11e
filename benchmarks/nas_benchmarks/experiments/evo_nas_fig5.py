"""Evo-NAS paper, Figure 5: the moving average of the reward in longer text searches."""

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import POINTS, by_dataset
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.reporting.stats import Floats


def averages(groups: Groups) -> tuple[int, dict[str, Floats]]:
    """Return a window of 50 trials, or a quarter of the shortest search, and means over it."""
    fewest = {agent: min(r.queries for r in records) for agent, records in groups.items()}
    window = min(50, max(1, min(fewest.values()) // 4))
    return window, {
        agent: sliding_window_view(
            [r.history["score"][: fewest[agent]] for r in records], window, 1
        ).mean(2)
        for agent, records in groups.items()
    }


def draw(groups: Groups) -> list[Figure]:
    figures = []
    for dataset, runs in by_dataset(groups).items():
        figure, ax = plots.panel(dataset)
        window, lines = averages(runs)
        styles = plots.styles_of(runs)
        for label, rows in lines.items():
            trials = window + np.arange(rows.shape[1])
            colour = styles[label]["color"]
            ax.plot(trials, rows.mean(0), **styles[label])
            ax.fill_between(trials, rows.min(0), rows.max(0), color=colour, alpha=0.15, lw=0)
        ax.set(xlabel="trials", ylabel=f"reward over {window} trials")
        plots.legend(ax, runs)
        figures.append(figure)
    return figures


def judge(groups: Groups) -> list[Claim]:
    claims = []
    for dataset, runs in by_dataset(groups).items():
        lines = averages(runs)[1]
        early = min(rows.shape[1] for rows in lines.values()) // 3
        for text, a, b, when in (
            ("Evolution improves early", "Evolutionary", "Random", early),
            ("Evo-NAS improves early", "Evo-NAS", "Random", early),
            ("The neural agent improves late", "Neural", "Random", -1),
            ("Evo-NAS ends above evolution", "Evo-NAS", "Evolutionary", -1),
        ):
            gap = stats.difference(100 * lines[a][:, when], 100 * lines[b][:, when])
            moment = "at the end" if when < 0 else "a third of the way"
            measure = f"moving average on {dataset}, {a} minus {b}, {moment}"
            claims.append(Claim(text, measure, gap, "better", POINTS))
    return claims


EXPERIMENT = paper.experiment(
    paper.methods(paper.WITH_RANDOM, ("20newsgroups", "complaints")),
    draw,
    judge,
    "Validation ROC-AUC of the trials: the mean over searches, within their least and greatest.",
    seeds=3,
    rules={"minutes": 30},
)
