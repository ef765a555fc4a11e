"""The Evo-NAS paper's experiments on text: what they share, and then each in turn."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from nas_benchmarks.experiments.experiment import PERCENT, POINTS, Experiment, by_dataset
from nas_benchmarks.reporting import curves, fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Estimate, Tables
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method, by_label
from nas_gym import checks
from nas_gym.text.datasets import DATASETS

AGENTS = {"Neural": "pqt", "Evolutionary": "evolution", "Evo-NAS": "evo-nas"}
WITH_RANDOM = AGENTS | {"Random": "random"}
# The two whose files may be missing come first, before any long encoding.
ALL = sorted(DATASETS, key=lambda name: name not in ("complaints", "mcdonalds"))

experiment = partial(
    Experiment,
    rules={"minutes": 5},  # The paper gave each search 30 workers for 120 minutes.
    quick_rules={"queries": 2},
    quick_kwargs={"dataset": "sms_spam", "sample_scale": 0.002},
    budgets=("queries", "proposals", "cost", "minutes"),
    varied=("dataset", "checksum", "split", "split_checksum"),
)


def methods(
    agents: Mapping[str, str], datasets: Sequence[str] = ALL
) -> Callable[[dict[str, Any]], dict[str, Method]]:
    """Every agent on every data set: the paper's, or those that the user lists as dataset=A,B."""

    def given(arguments: dict[str, Any]) -> dict[str, Method]:
        listed = str(arguments.get("dataset", ",".join(datasets))).split(",")
        return by_label(
            Method(
                "TextClsWideDeep-v0",
                agent,
                env_kwargs=arguments | {"dataset": dataset},
                name=name,
                benchmark=Path(dataset).name,
            )
            for dataset in listed
            for name, agent in agents.items()
        )

    return given


def test_gap(groups: Groups, a: str, b: str, datasets: Sequence[str] = ()) -> Estimate:
    """Return agent a's test ROC-AUC minus b's, in points, averaged over some or all data sets.

    The interval is for other seeds on these data sets, not for other data sets.
    """
    each = [runs for name, runs in by_dataset(groups).items() if name in datasets or not datasets]
    tests = [fairness.at_the_end(runs, "test") for runs in each]
    ours, theirs = (100 * np.mean([test[agent] for test in tests], 0) for agent in (a, b))
    return stats.difference(ours, theirs)


def draw_runs(values: Mapping[str, Floats], title: str, what: str) -> Figure:
    """Draw an empty circle per run, and a filled one at their mean, with a standard deviation."""
    figure, ax = plots.panel(title)
    styles = plots.styles_of(values)
    for x, (label, runs) in enumerate(values.items()):
        colour = styles[label]["color"]
        ax.plot([x - 0.1] * len(runs), runs, "o", color=colour, mfc="none")
        ax.errorbar(x + 0.1, runs.mean(), runs.std(), fmt="o", color=colour, capsize=4)
    ax.set_xticks(range(len(values)), list(values))
    ax.set(ylabel=what, xlim=(-0.5, len(values) - 0.5))
    return figure


# Figures 4 and 7, and Tables 2 and 5: three agents on the text data sets.

# For the neural, evolutionary and Evo-NAS agents: test ROC-AUC (%), then trials.
PUBLISHED = {
    "20newsgroups": ("95.45 / 95.31 / 95.67", "136 / 175 / 174"),
    "brown": ("66.29 / 66.79 / 66.82", "109 / 119 / 116"),
    "complaints": ("55.08 / 54.43 / 56.63", "122 / 150 / 142"),
    "mcdonalds": ("71.14 / 71.00 / 71.90", "213 / 258 / 359"),
    "news_aggregator": ("99.03 / 99.01 / 99.03", "304 / 342 / 291"),
    "reuters": ("92.36 / 92.68 / 92.89", "160 / 194 / 201"),
    "sms_spam": ("99.76 / 99.75 / 99.82", "390 / 410 / 617"),
}
MEASURES = (
    ("test ROC-AUC (%)", "test", 100, "Figure 4", "Table 2"),
    ("trials", "queries", 1, "Figure 7", "Table 5"),
)
RIVALS = ("Neural", "Evolutionary")


def settle_fig4(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"random": True} | arguments


def methods_fig4(arguments: dict[str, Any]) -> dict[str, Method]:
    """Run the paper's agents, and random search unless random=false or a run began without it."""
    rest = dict(arguments)
    random = checks.flag("random", rest.pop("random", False))
    return methods(WITH_RANDOM if random else AGENTS)(rest)


def finals(groups: Groups, column: str, scale: float) -> dict[str, Floats]:
    if column == "test":
        return {agent: scale * x for agent, x in fairness.at_the_end(groups, column).items()}
    return {agent: scale * curves.finals(records, column) for agent, records in groups.items()}


def draw_fig4(groups: Groups) -> list[Figure]:
    return [
        draw_runs(finals(runs, column, scale), f"{name}: {dataset}", what)
        for what, column, scale, name, _ in MEASURES
        for dataset, runs in by_dataset(groups).items()
    ]


def against_random(groups: Groups) -> Tables:
    """The paper has no such baseline. It shows whether any agent matters."""
    each = by_dataset(groups)
    if any("Random" not in runs for runs in each.values()):
        return {}
    scopes = {name: [name] for name in each} | ({"all": list(each)} if len(each) > 1 else {})
    rows = [
        {"data set": scope}
        | {agent: test_gap(groups, agent, "Random", names).text() for agent in AGENTS}
        for scope, names in scopes.items()
    ]
    return {"Test ROC-AUC (%) minus random search's, with 95% intervals": rows}


def tables_fig4(groups: Groups) -> Tables:
    def cell(runs: Floats) -> str:
        error = f" ± {2 * runs.std(ddof=1) / math.sqrt(len(runs)):.2f}" if len(runs) > 1 else ""
        return f"{runs.mean():.2f}{error}"

    return {
        f"{name}: {what}, ± 2 standard errors": [
            {"data set": dataset}
            | {agent: cell(values) for agent, values in finals(runs, column, scale).items()}
            | {"in the paper": PUBLISHED.get(dataset, ("-", "-"))[index]}
            for dataset, runs in by_dataset(groups).items()
        ]
        for index, (what, column, scale, _, name) in enumerate(MEASURES)
    } | against_random(groups)


def judge_fig4(groups: Groups) -> list[Claim]:
    claims = []
    each = by_dataset(groups)
    for dataset, runs in each.items():
        trials = finals(runs, "queries", 1)
        for other in RIVALS:
            gap = test_gap(groups, "Evo-NAS", other, [dataset])
            measure = f"test ROC-AUC on {dataset}, Evo-NAS minus {other}"
            # The paper's own table has ties, and leads that it does not call significant.
            text = "No agent finds better models than Evo-NAS"
            claims.append(Claim(text, measure, gap, "no worse", POINTS))
        for other in ("Evolutionary", "Evo-NAS"):
            if list(runs[other][0].protocol["budget"]) in (["minutes"], ["cost"]):
                gap = stats.gain(trials[other], trials["Neural"])
                measure = f"% more trials on {dataset}, {other} over Neural"
                text = "Evolution favours fast models"
                claims.append(Claim(text, measure, gap, "better", PERCENT))
    if len(each) == 1:
        return claims
    for other in RIVALS:
        measure = f"test ROC-AUC, averaged over the data sets, Evo-NAS minus {other}"
        gap = test_gap(groups, "Evo-NAS", other)
        claims.append(Claim("Evo-NAS beats both", measure, gap, "better", POINTS))
    return claims


EVO_NAS_FIG4 = experiment(
    methods_fig4,
    draw_fig4,
    judge_fig4,
    "An empty circle per search; their mean is filled, with one standard deviation. The paper's "
    "split, embeddings and averaging of ROC-AUC differ or are unknown, so its figures are context.",
    seeds=10,
    tables=tables_fig4,
    settle=settle_fig4,
)


# Figure 5: the moving average of the reward in longer text searches.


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


def draw_fig5(groups: Groups) -> list[Figure]:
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


def judge_fig5(groups: Groups) -> list[Claim]:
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


EVO_NAS_FIG5 = experiment(
    methods(WITH_RANDOM, ("20newsgroups", "complaints")),
    draw_fig5,
    judge_fig5,
    "Validation ROC-AUC of the trials: the mean over searches, within their least and greatest.",
    seeds=3,
    rules={"minutes": 30},
)


# Figure 6: validation against test, for accuracy and for ROC-AUC. Each model is a search of one
# random trial, and so the chosen one, whose test scores may be read.


def pairs(groups: Groups) -> dict[str, Floats]:
    """Return, for each metric, its validation and test values, a column per model."""
    records = [record for record in groups["Random"] if record.test is not None]
    keys = ("accuracy", "test_accuracy")
    return {
        "accuracy": np.array([[r.note_of_winner(key) for r in records] for key in keys]),
        "ROC-AUC": np.array([curves.finals(records, key) for key in ("score", "test")]),
    }


def correlation(values: Floats) -> float:
    spread = values.std(1).prod() if values.size else 0
    return 100 * float(np.cov(values, bias=True)[0, 1] / spread) if spread else 0.0


def draw_fig6(groups: Groups) -> list[Figure]:
    figures = []
    for dataset, runs in by_dataset(groups).items():
        for metric, values in pairs(runs).items():
            figure, ax = plots.panel(f"{dataset}: correlation {correlation(values):.2f}%")
            ax.plot(*values, "o", ms=3)
            ax.set(xlabel=f"validation {metric}", ylabel=f"test {metric}")
            figures.append(figure)
    return figures


def judge_fig6(groups: Groups) -> list[Claim]:
    def claim(dataset: str, runs: Groups) -> Claim:
        right, area = pairs(runs).values()
        gap = stats.jackknife(
            lambda models: correlation(area[:, models]) - correlation(right[:, models]),
            area.shape[1],
        )
        measure = f"correlation (%) of validation and test on {dataset}, ROC-AUC minus accuracy"
        return Claim("ROC-AUC is the less noisy reward", measure, gap, "better", POINTS)

    return [claim(*entry) for entry in by_dataset(groups).items()]


EVO_NAS_FIG6 = experiment(
    methods({"Random": "random"}, ("complaints",)),
    draw_fig6,
    judge_fig6,
    "A point per random model.",
    seeds=30,
    rules={"queries": 1},
    quick_rules={},
    budgets=("queries",),
)


# Section 5.2: the neural agent on text, trained by PQT or by REINFORCE.


def draw_trainers(groups: Groups) -> list[Figure]:
    return [
        draw_runs(finals(runs, "test", 100), dataset, "test ROC-AUC (%)")
        for dataset, runs in by_dataset(groups).items()
    ]


def judge_trainers(groups: Groups) -> list[Claim]:
    measure = "test ROC-AUC, averaged over the data sets, PQT minus REINFORCE"
    gap = test_gap(groups, "PQT", "REINFORCE")
    return [Claim("PQT beats REINFORCE on text", measure, gap, "better", POINTS)]


EVO_NAS_TRAINERS = experiment(
    methods({"PQT": "pqt", "REINFORCE": "reinforce"}),
    draw_trainers,
    judge_trainers,
    "An empty circle per search; their mean is filled, with one standard deviation.",
    seeds=5,
)
