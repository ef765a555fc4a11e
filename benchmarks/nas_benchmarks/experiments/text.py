"""What the Evo-NAS paper's text experiments share: the protocol, the agents and the data sets."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from nas_benchmarks.experiments.experiment import Experiment, Method
from nas_benchmarks.reporting import plots
from nas_benchmarks.reporting.stats import Floats
from nas_gym.text.datasets import DATASETS

AGENTS = {"Neural": "pqt", "Evolutionary": "evolution", "Evo-NAS": "evo-nas"}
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
        return {
            f"{label} on {Path(name).name}": Method(
                "TextClsWideDeep-v0", agent, env_kwargs=arguments | {"dataset": name}
            )
            for name in listed
            for label, agent in agents.items()
        }

    return given


def draw_runs(ax: Axes, values: Mapping[str, Floats], title: str, what: str) -> None:
    """An empty circle per run, and a filled one at their mean, with one standard deviation."""
    for place, (runs, style) in enumerate(zip(values.values(), plots.styles(), strict=False)):
        ax.plot([place - 0.1] * len(runs), runs, "o", color=style["color"], mfc="none")
        ax.errorbar(place + 0.1, runs.mean(), runs.std(), fmt="o", color=style["color"], capsize=4)
    ax.set_xticks(range(len(values)), list(values))
    ax.set_title(title, parse_math=False)
    ax.set(ylabel=what, xlim=(-0.5, len(values) - 0.5))
