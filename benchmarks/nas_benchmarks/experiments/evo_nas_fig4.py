"""Evo-NAS paper, Figures 4 and 7, and Tables 2 and 5: three agents on the text data sets."""

import math
from typing import Any

from matplotlib.figure import Figure

from nas_benchmarks.experiments import text as paper
from nas_benchmarks.experiments.experiment import PERCENT, POINTS, by_dataset
from nas_benchmarks.reporting import curves, fairness, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Tables
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method
from nas_gym import checks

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


def settle(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"random": True} | arguments


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    """Run the paper's agents, and random search unless random=false or a run began without it."""
    rest = dict(arguments)
    random = checks.flag("random", rest.pop("random", False))
    return paper.methods(paper.WITH_RANDOM if random else paper.AGENTS)(rest)


def finals(groups: Groups, column: str, scale: float) -> dict[str, Floats]:
    if column == "test":
        return {agent: scale * x for agent, x in fairness.at_the_end(groups, column).items()}
    return {agent: scale * curves.finals(records, column) for agent, records in groups.items()}


def draw(groups: Groups) -> list[Figure]:
    return [
        paper.draw_runs(finals(runs, column, scale), f"{name}: {dataset}", what)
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
        | {agent: paper.test_gap(groups, agent, "Random", names).text() for agent in paper.AGENTS}
        for scope, names in scopes.items()
    ]
    return {"Test ROC-AUC (%) minus random search's, with 95% intervals": rows}


def tables(groups: Groups) -> Tables:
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


def judge(groups: Groups) -> list[Claim]:
    claims = []
    each = by_dataset(groups)
    for dataset, runs in each.items():
        trials = finals(runs, "queries", 1)
        for other in RIVALS:
            gap = paper.test_gap(groups, "Evo-NAS", other, [dataset])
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
        gap = paper.test_gap(groups, "Evo-NAS", other)
        claims.append(Claim("Evo-NAS beats both", measure, gap, "better", POINTS))
    return claims


EXPERIMENT = paper.experiment(
    methods,
    draw,
    judge,
    "An empty circle per search; their mean is filled, with one standard deviation. The paper's "
    "split, embeddings and averaging of ROC-AUC differ or are unknown, so its figures are context.",
    seeds=10,
    tables=tables,
    settle=settle,
)
