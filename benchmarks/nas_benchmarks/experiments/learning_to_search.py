"""The agents that use past data sets, each judged on data sets that it was not trained on.

Fold k of five holds out every fifth data set from the k-th, in sorted order. A family with fewer
than five has a fold for each.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nas_agents import Agent, make_agent
from nas_agents.transfer.folder import Trained
from nas_agents.transfer.policy import UNTRAINED
from nas_benchmarks.api.training import STEPS, train
from nas_benchmarks.experiments.experiment import Experiment, by_dataset
from nas_benchmarks.reporting import curves, fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Says, Tables
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method, cross_validated, listed
from nas_gym import __version__, checks
from nas_gym.data.arrays import built_once, digest
from nas_gym.data.downloads import home
from nas_gym.meta.families import datasets_of, stack_of

_log = logging.getLogger(__name__)
FOLDS = 5
MARGIN = 0.05  # A difference on LCBench counts beyond this many points.
# Each family's unit of regret. HPOLib's losses differ a thousandfold between its data sets.
UNITS = {
    "LCBench-v0": "points",
    "NB201-v0": "points",
    "HPOLib-v0": "% of the best loss",
    "NBGraph-v0": "points",
}
PRIOR = "bayes with a prior"
START = "learned, untrained"


def _families(arguments: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
    """Yield each one's id, arguments and data sets, less proteins, which has its own space."""
    for env in str(arguments["families"]).split(","):
        checks.one_of("each of families", env, UNITS)
        given = {} if env == "NBGraph-v0" else {"data": arguments["data"]}
        yield env, given, sorted(set(datasets_of(env)) - {"proteins"})[: arguments["most"]]


def settle(given: dict[str, Any]) -> dict[str, Any]:
    """Add the folder of the cache in which each family's folds are trained."""
    defaults = {"data": None, "families": ",".join(UNITS), "steps": STEPS, "most": 35}
    checks.known_keys("this experiment", given, defaults)
    arguments: dict[str, Any] = defaults | given
    checks.integer("most", arguments["most"], 3, 35)
    steps = checks.integer("steps", arguments["steps"], 0, 10**10)
    roots = {}
    for env, own, names in _families(arguments):  # All data loads before any training starts.
        scores = stack_of(env, own, names).scores.tobytes().hex()
        roots[env] = str(home() / "trained" / digest(__version__, env, steps, scores)[:16])
    return arguments | {"trained": roots}


def _train(env: str, own: dict[str, Any], datasets: list[str], steps: int, folder: Path) -> None:
    _log.info(f"Training for {env}, {folder.stem}")
    out = folder / "trained"
    made = train(env, datasets=datasets, env_kwargs=own, steps=steps, out=out, progress=True)
    assert isinstance(made, Trained)
    replace(made, folder=folder / "untrained", policy=UNTRAINED, training={}).save()


def _trained(root: Path, names: list[str], steps: int, training: list[Any]) -> dict[str, Agent]:
    """Return the agents of one fold, which is trained into the cache unless it is there."""
    datasets = [own["dataset"] for _, own in training]
    env, own = training[0]
    own = {key: value for key, value in own.items() if key != "dataset"}
    fold = next(index for index, name in enumerate(names) if name not in datasets)
    folder = built_once(root / f"fold-{fold}", partial(_train, env, own, datasets, steps))
    return {
        "portfolio": make_agent("portfolio", trained=str(folder / "trained")),
        PRIOR: make_agent("bayes", trained=str(folder / "trained")),
        START: make_agent("learned", trained=str(folder / "untrained")),
        "learned": make_agent("learned", trained=str(folder / "trained")),
    }


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    found: dict[str, Method] = {}
    others = {"random": "random", "bayes": "bayes"}
    for env, own, names in _families(arguments):
        make = partial(_trained, Path(arguments["trained"][env]), names, arguments["steps"])
        benchmarks = listed([(env, own | {"dataset": ",".join(names)})], {})
        found |= cross_validated(make, benchmarks, others, {}, FOLDS)
    return found


def regrets(groups: Groups) -> dict[str, dict[str, Floats]]:
    """Return the means by family and agent, with a row per data set and a column per query."""
    found: dict[str, dict[str, list[Floats]]] = {}
    for benchmark, runs in by_dataset(groups).items():
        family = benchmark.partition(" ")[0]
        record = curves.first(runs)
        best = record.optimum or 1
        point = 0.01 if best <= 1 else 1
        unit = best / 100 if record.sign < 0 else point
        grid = np.arange(1, record.queries + 1)
        for label, rows in fairness.counted(runs, "regret", "queries", grid).items():
            found.setdefault(family, {}).setdefault(label, []).append(rows.mean(0) / unit)
    return {family: {k: np.array(v) for k, v in each.items()} for family, each in found.items()}


def _budgets(each: dict[str, Floats]) -> list[int]:
    most = each["learned"].shape[1]
    return sorted({min(10, most), min(50, most), most})


def draw(groups: Groups) -> list[Figure]:
    figures = []
    for family, each in regrets(groups).items():
        figure, ax = plots.panel(f"{family}, {len(each['learned'])} held-out data sets")
        means = {label: rows.mean(0, keepdims=True) for label, rows in each.items()}
        styles = {**plots.styles_of(each)}
        styles[PRIOR] = styles["bayes"] | {"linestyle": "--"}
        styles["portfolio"] = {"color": "#009e73"}
        styles["learned"] = {"color": "#d55e00"}
        styles[START] = styles["learned"] | {"linestyle": ":"}
        plots.draw_bands(ax, np.arange(1.0, means["learned"].size + 1), means, None, styles)
        ax.set(xlabel="queries", ylabel=f"mean regret ({UNITS[f'{family}-v0']})")
        plots.log_x(ax)
        plots.log_y(ax, np.concatenate(list(means.values())))
        figures.append(figure)
    return figures


def tables(groups: Groups) -> Tables:
    found: Tables = {}
    for family, each in regrets(groups).items():
        rows = found[f"{family}: mean validation regret, in {UNITS[f'{family}-v0']}"] = []
        for label, regret in each.items():
            row = {"agent": label}
            for queries in _budgets(each):
                own = regret[:, queries - 1]
                learned = each["learned"][:, queries - 1]
                row[f"{queries} queries"] = f"{own.mean():.2f}"
                gap = "-" if label == "learned" else stats.mean(own - learned).text()
                row[f"behind learned at {queries}"] = gap
            rows.append(row)
    return found


def judge(groups: Groups) -> list[Claim]:
    claims = []
    rivals: dict[str, Says] = {"portfolio": "better", PRIOR: "no worse", START: "better"}
    for family, each in regrets(groups).items():
        if family != "LCBench":
            queries = _budgets(each)[0]
            spare = (each["bayes"] / 2 - each["learned"])[:, queries - 1]
            text = f"On {family}, learned has at most half the regret of bayes"
            measure = f"regret to spare at {queries} queries"
            claims.append(Claim(text, measure, stats.mean(spare), "no worse", 0))
            continue
        for rival, says in rivals.items():
            for queries in _budgets(each):
                lead = stats.mean((each[rival] - each["learned"])[:, queries - 1])
                text = f"On LCBench, learned is {says} than {rival}"
                claims.append(Claim(text, f"points at {queries} queries", lead, says, MARGIN))
    return claims


LEARNING_TO_SEARCH = Experiment(
    methods,
    draw,
    judge,
    "Means over seeds, then over data sets. No agent was trained on the data set that it searches. "
    "Intervals are 95%, paired over the data sets.",
    seeds=10,
    rules={"queries": 50},
    quick_rules={"queries": 10},
    quick_kwargs={"families": "NBGraph-v0", "steps": 0, "most": 3},
    tables=tables,
    settle=settle,
)
