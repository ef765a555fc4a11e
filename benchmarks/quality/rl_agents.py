"""The RL agents beside their yardsticks, and `meta-rl` beside its ablations.

    python benchmarks/quality/rl_agents.py ablate FOLDER
    python benchmarks/quality/rl_agents.py search FOLDER DOWNLOADS nasbench_only108.tfrecord
    python benchmarks/quality/rl_agents.py tables FOLDER

Each command keeps its results in FOLDER, and carries on from what is there.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from nas_agents import Agent, make_agent
from nas_agents.meta.network import FILE
from nas_agents.meta_rl import MetaRL
from nas_agents.proposing import Proposer
from nas_benchmarks import suite
from nas_benchmarks.reporting import curves
from nas_gym.kernels.jit import Array

STEPS = 5_000_000  # As the weights that come with the package had.
ABLATIONS = {
    "untrained": (0, {}),
    "no added loss": (STEPS, {"rank_loss": 0.0}),
    "no RL": (STEPS, {"policy_loss": 0.0}),
}
FAMILIES = ("NB101Bandit-v0", "NB201-v0", "NBMacro-v0", "HPOLib-v0", "LCBench-v0", "NBGraph-v0")
TUNED_ON = ("cora", "citeseer", "cifar100", "Fashion-MNIST", "higgs", "covertype", "vehicle")
FIVE_TABLES = ("cifar10", "cifar100", "imagenet", "protein_structure", "slice_localization")
QUERIES = (25, 50, 100)
SEEDS = {"random": 1000, "ppo": 20, "bayes": 20}  # The others have 100.


class _Misled(Proposer):
    """Gives a search its results in a random order, which is all that shuffling leaves of them."""

    def __init__(self, inner: Proposer, seeds: Sequence[int]) -> None:
        self._inner = inner
        self._generator = np.random.default_rng(list(seeds))

    def ask(self, active: Array) -> Array:
        return self._inner.ask(active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._inner.tell(self._generator.random(len(reward)), info)


class Shuffled(MetaRL):
    def proposer(self, problem: Any, seeds: Sequence[int], settings: Any) -> Proposer:
        return _Misled(super().proposer(problem, seeds, settings), seeds)


def _agents(folder: Path) -> dict[str, Callable[[], Agent]]:
    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    from greedy_rule import Greedy

    named = ("random", "meta-rl", "evolution", "reinforce", "pqt", "ppo", "bayes", "ucb")
    return {
        **{name: partial(make_agent, name) for name in named},
        "greedy": Greedy,
        "shuffled": Shuffled,
        **{name: partial(MetaRL, weights=str(folder / name)) for name in ABLATIONS},
    }


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
def ablate(folder: Path) -> None:
    """Train the networks that each lack one part of the recipe."""
    from nas_agents.meta import training

    for name, (steps, changes) in ABLATIONS.items():
        if not (folder / name / FILE.name).exists():
            rounds = math.ceil(steps / training.STEPS_PER_ROUND)
            *_, (network, _) = training.train(rounds, 0, training.Recipe(**changes))
            (folder / name).mkdir(parents=True, exist_ok=True)
            network.save(folder / name, {"steps": steps} | changes)


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("downloads")
@click.argument("nb101")
@click.argument("labels", nargs=-1)
def search(folder: Path, downloads: str, nb101: str, labels: Sequence[str]) -> None:
    """Keep the regret of each agent, or of those named, by benchmark, seed and budget."""
    data = {"NB101Bandit-v0": {"data": nb101}, "NBGraph-v0": {}}
    agents = _agents(folder)
    for label in labels or agents:
        for family in FAMILIES:
            if (path := folder / f"{label} {family}.npz").exists():
                continue
            benchmarks = [(family, data.get(family, {"data": downloads}))]
            seeds = SEEDS.get(label, 100)
            results = suite(benchmarks, {label: agents[label]()}, queries=100, seeds=seeds)
            regrets: dict[str, Any] = {}
            for records in results.records.values():
                name = records[0].protocol.get("dataset", family)
                regrets[name] = curves.curves({label: records}, "regret", "queries", QUERIES)[label]
            np.savez(path, **regrets)


def _ratios(folder: Path, label: str, other: str, keep: Callable[[str], bool]) -> dict[str, Array]:
    """By family, the ratios of two agents' mean regrets: a row per resample, a column per budget.

    The first row is of the seeds as they are. A benchmark on which the other has no regret is left
    out, and both agents are given the same draws of seeds.
    """
    found = {}
    for family in FAMILIES:
        ours, theirs = (np.load(folder / f"{name} {family}.npz") for name in (label, other))
        ratios = []
        for number, name in enumerate(filter(keep, ours)):
            means = []
            for regrets in (ours[name], theirs[name]):
                count = len(regrets)
                draws = np.random.default_rng(number).integers(count, size=(1000, count))
                draws[0] = np.arange(count)
                means.append(regrets[draws].mean(1))
            ratios.append(means[0] / np.where(means[1] > 1e-12, means[1], np.nan))
        if ratios:
            found[family] = np.nanmean(ratios, 0)
    return found


def _text(resamples: Array) -> str:
    low, high = np.nanquantile(resamples[1:], [0.025, 0.975])
    return f"{resamples[0]:.2f} [{low:.2f}, {high:.2f}]"


def _pooled(by_family: dict[str, Array]) -> list[str]:
    return [_text(column) for column in np.nanmean(list(by_family.values()), 0).T]


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def tables(folder: Path) -> None:
    """Print ratios of mean regrets at 25, 50 and 100 queries, with 95% intervals over seeds."""
    labels = [name for name in _agents(folder) if (folder / f"{name} {FAMILIES[-1]}.npz").exists()]
    pairs = [(label, "random") for label in labels[1:]] + [("meta-rl", each) for each in labels[2:]]
    for label, other in pairs:
        print(f"{label} over {other}")
        every = _ratios(folder, label, other, lambda _: True)
        print("  pooled", *_pooled(every))
        print("  held out", *_pooled(_ratios(folder, label, other, lambda n: n not in TUNED_ON)))
        five = {
            name: ratios
            for name in FIVE_TABLES
            for ratios in _ratios(folder, label, other, name.__eq__).values()
        }
        print("  five tables", *_pooled(five))
        print("  by family", *(f"{name} {ratios[0].round(2)}" for name, ratios in every.items()))


if __name__ == "__main__":
    main()
