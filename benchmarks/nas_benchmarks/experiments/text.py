"""What the Evo-NAS paper's text experiments share: the protocol, the agents and the data sets."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments.experiment import Experiment, by_dataset
from nas_benchmarks.reporting import fairness, plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Estimate
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.study.methods import Method, by_label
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
