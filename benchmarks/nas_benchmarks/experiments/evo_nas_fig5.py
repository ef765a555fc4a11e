"""Evo-NAS paper, Figure 5: the moving average of the reward in longer text searches."""

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import by_dataset, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups
from nas_benchmarks.reporting.stats import Floats


def averages(groups: Groups) -> tuple[int, dict[str, Floats]]:
    """Over 50 trials, or over a quarter of the shortest search if that is less."""
    fewest = {agent: min(r.queries for r in records) for agent, records in groups.items()}
    window = min(50, max(1, min(fewest.values()) // 4))
    return window, {
        agent: sliding_window_view(
            [r.history["score"][: fewest[agent]] for r in records], window, 1
        ).mean(2)
        for agent, records in groups.items()
    }


def draw(groups: Groups) -> Figure:
    each = by_dataset(groups)
    figure, axes = plots.panels(1, len(each))
    for ax, (dataset, runs) in zip(axes, each.items(), strict=True):
        window, curves = averages(runs)
        for rows, style in zip(curves.values(), plots.styles(), strict=False):
            trials = window + np.arange(rows.shape[1])
            ax.plot(trials, rows.mean(0), **style)
            ax.fill_between(
                trials, rows.min(0), rows.max(0), color=style["color"], alpha=0.15, lw=0
            )
        ax.set_title(dataset, parse_math=False)
        ax.set(xlabel="trials", ylabel=f"reward over {window} trials")
        plots.legend(ax, runs)
    return figure


def judge(groups: Groups) -> list[Claim]:
    claims = []
    for dataset, runs in by_dataset(groups).items():
        curves = averages(runs)[1]
        early = min(rows.shape[1] for rows in curves.values()) // 3
        for text, a, b, when in (
            ("Evolution improves early", "Evolutionary", "Random", early),
            ("Evo-NAS improves early", "Evo-NAS", "Random", early),
            ("The neural agent improves late", "Neural", "Random", -1),
            ("Evo-NAS ends above evolution", "Evo-NAS", "Evolutionary", -1),
        ):
            gap = stats.difference(100 * curves[a][:, when], 100 * curves[b][:, when])
            moment = "at the end" if when < 0 else "a third of the way"
            claims.append(Claim(text, f"moving average on {dataset}, {a} less {b}, {moment}", gap))
    return claims


EXPERIMENT = paper.experiment(
    paper.methods(paper.AGENTS | {"Random": "random"}, ("20newsgroups", "complaints")),
    draw,
    judge,
    "Validation ROC-AUC of the trials: the mean over searches, within their least and greatest.",
    seeds=3,
    rules={"minutes": 30},
)


if __name__ == "__main__":
    run_as_script(__file__)
