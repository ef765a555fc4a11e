"""Ways to search a network on Fashion-MNIST, at equal CPU time and under a limit on its size.

    python benchmarks/quality/own_network.py run IMAGES OUT [--first-seed N] [--seeds N]
    python benchmarks/quality/own_network.py tables OUT
    python benchmarks/quality/own_network.py ranks IMAGES OUT
    python benchmarks/quality/own_network.py proxies DOWNLOADS

IMAGES is the folder of the data set's four .gz files. A run carries on from what OUT holds.
"""

import copy
import gzip
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import gymnasium as gym
import numpy as np
import optuna
import torch
from kept import mean
from scipy import stats
from torch import Tensor, nn

from nas_agents import make_agent
from nas_benchmarks import search
from nas_gym import Float, Int, RunningTrial
from nas_gym import nn as nas
from nas_gym.networks.declaring import Values
from nas_gym.tasks import nb201

SECONDS = 30.0
EPOCHS = 9
STEPS = 12  # Of an epoch.
BATCH = 64
RATES = Float(1e-3, 1e-1, log=True)
MIDDLE_RATE = 1e-2  # For the ways that choose only the network.
SUPERNET_SHARES = (0.35, 0.15)  # Of the time: to train it, and to search it.
LONGER = 90  # Seconds of training, for a supernet whose ranks alone are judged.
RANKED = 24  # Networks whose ranks are compared.
EXAMPLE = torch.zeros(1, 1, 14, 14)
Split = tuple[Tensor, Tensor]


def _convolution(inputs: int, outputs: int, size: int, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, padding="same", groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def _block(stage: str, width: int, index: int) -> nn.Module:
    options = {
        "1x1": lambda: _convolution(width, width, 1),
        "3x3": lambda: _convolution(width, width, 3),
        "5x5": lambda: _convolution(width, width, 5),
        "grouped": lambda: _convolution(width, width, 3, groups=4),
        "pool": lambda: nn.MaxPool2d(3, 1, 1),
    }
    return nas.choice(f"{stage}{index}", options)


def _stages() -> nn.Module:
    def halving(name: str) -> nn.Module:
        return nas.choice(name, {"max": partial(nn.MaxPool2d, 2), "mean": partial(nn.AvgPool2d, 2)})

    return nn.Sequential(
        _convolution(1, 16, 3),
        halving("first halving"),
        nas.repeat("early depth", partial(_block, "early", 16), Int(1, 3)),
        halving("second halving"),
        _convolution(16, 32, 1),
        nas.repeat("late depth", partial(_block, "late", 32), Int(1, 3)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 10),
    )


# Each with its limit on parameters, which about half of its networks meet.
SPACES: dict[str, tuple[Callable[[], nas.ModelSpace], int]] = {
    "stages": (partial(nas.ModelSpace, _stages, EXAMPLE), 15_000),
    "nb201": (partial(nas.cells, "nb201", EXAMPLE, classes=10, width=4, cells=1), 9_000),
}


class Images(NamedTuple):
    """At half the size: 59,000 to train on, 1,000 to validate on, and the 10,000 test images."""

    training: Split
    validation: Split
    test: Split

    @classmethod
    def read(cls, folder: Path) -> "Images":
        def split(name: str) -> Split:
            pixels = gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes())
            labels = gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes())
            images = torch.tensor(np.frombuffer(pixels, np.uint8, offset=16)).view(-1, 1, 28, 28)
            halved = nn.functional.avg_pool2d(images / 255, 2)
            return halved, torch.tensor(np.frombuffer(labels, np.uint8, offset=8)).long()

        images, labels = split("train")
        return cls((images[1000:], labels[1000:]), (images[:1000], labels[:1000]), split("t10k"))


def accuracy(model: nn.Module, split: Split) -> float:
    images, labels = split
    with torch.no_grad():
        guesses = torch.cat([model.eval()(batch).argmax(1) for batch in images.split(250)])
    return 100 * (guesses == labels).float().mean().item()


class _Result(NamedTuple):
    seconds: float
    epoch: int
    score: float
    model: nn.Module


class Attempt:
    """One search, on a clock of CPU time that counts the agent too."""

    def __init__(self, space: nas.ModelSpace, limit: int, images: Images, seed: int) -> None:
        self.space = space
        self.limit = limit
        self.images = images
        self.seed = seed
        self.results: list[_Result] = []
        self.supernet: nas.Supernet | None = None
        self._start = time.process_time()
        self._charged = 0.0
        torch.manual_seed(seed)

    @property
    def seconds(self) -> float:
        return time.process_time() - self._start

    def charged(self, score: float) -> dict[str, float]:
        """Return a result whose cost is all the time since the one before."""
        cost = self.seconds - self._charged
        self._charged += cost
        return {"score": score, "cost": cost}

    def step(self, model: nn.Module, optimiser: torch.optim.Optimizer, rate: float) -> None:
        images, labels = self.images.training
        batch = torch.randint(len(labels), (BATCH,))
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        nn.functional.cross_entropy(model.train()(images[batch]), labels[batch]).backward()
        optimiser.step()  # type: ignore[no-untyped-call, unused-ignore]

    def train(
        self, model: nn.Module, rate: float, trial: RunningTrial | None = None
    ) -> Iterator[dict[str, float]]:
        """Yield each epoch's result. With a trial, a training that was stopped can go on."""
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.5  # Or its statistics would lag by more than an epoch.
        optimiser = torch.optim.Adam(model.parameters(), fused=True)
        for epoch in trial.epochs(model, optimiser) if trial else range(EPOCHS):
            for step in range(epoch * STEPS, (epoch + 1) * STEPS):
                self.step(model, optimiser, rate * (1 - step / (EPOCHS * STEPS)))
            score = accuracy(model, self.images.validation)
            self.results.append(_Result(self.seconds, epoch, score, copy.deepcopy(model)))
            yield self.charged(score)

    def test_accuracy(self, seconds: float) -> float:
        """By that time, the winner is the best on validation of those trained longest."""
        in_time = [result for result in self.results if result.seconds <= seconds]
        winner = max(in_time, key=lambda result: (result.epoch, result.score))
        return accuracy(winner.model, self.images.test)

    def search(self, task: Any, agent: Any, seconds: float) -> Any:
        limit = {"limit": f"parameters<={self.limit}"}
        return search(task, agent, seed=self.seed, cost=seconds, env_kwargs=limit, workers=0)

    def train_in_turn(self, networks: list[Values], until: float) -> None:
        for values in networks:
            for _ in self.train(self.space.build(values), MIDDLE_RATE):
                if self.seconds > until:
                    return

    def within_limit(self, count: int, seed: int) -> list[tuple[float, Values]]:
        """Return random networks that meet the limit, each after its size."""
        generator = np.random.default_rng(seed)
        found: list[tuple[float, Values]] = []
        while len(found) < count:
            values = self.space.sample(int(generator.integers(2**62)))
            size = self.space.measure("parameters", values)
            if size <= self.limit and (size, values) not in found:
                found.append((size, values))
        return found


def _by_agent(name: str, attempt: Attempt, seconds: float, **settings: str) -> None:
    task = attempt.space.objective(attempt.train, {"rate": RATES}, epochs=EPOCHS)
    attempt.search(task, make_agent(name, **settings), seconds)


def _by_optuna(attempt: Attempt, seconds: float) -> None:
    """Optuna's defaults: TPE, and the median pruner. A network over the limit is pruned at once."""
    space = attempt.space

    def objective(trial: optuna.Trial) -> float:
        values: Values = {}
        for name, options in space.choices.items():
            ways = space.conditions.get(name, [{}])
            if not any(all(values.get(k) in on for k, on in way.items()) for way in ways):
                continue
            if isinstance(options, Int):
                values[name] = trial.suggest_int(name, options[0], options[-1])
            else:
                values[name] = trial.suggest_categorical(name, options)
        rate = trial.suggest_float("rate", RATES[0], RATES[-1], log=True)
        if space.measure("parameters", values) > attempt.limit:
            raise optuna.TrialPruned
        for epoch, result in enumerate(attempt.train(space.build(values), rate)):
            trial.report(result["score"], epoch)
            if trial.should_prune() or attempt.seconds > seconds:
                raise optuna.TrialPruned
        return result["score"]

    sampler = optuna.samplers.TPESampler(seed=attempt.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    while attempt.seconds < seconds:
        study.optimize(objective, n_trials=1)


def _trained_supernet(attempt: Attempt, until: float) -> nas.Supernet:
    supernet = attempt.space.supernet()
    optimiser = torch.optim.Adam(supernet.parameters(), fused=True)
    while attempt.seconds < until:
        supernet.sample()
        attempt.step(supernet, optimiser, MIDDLE_RATE * (1 - attempt.seconds / until))
    return supernet


def _by_supernet(attempt: Attempt, seconds: float) -> None:
    training, searching = (share * seconds for share in SUPERNET_SHARES)
    attempt.supernet = supernet = _trained_supernet(attempt, training)
    task = supernet.objective(lambda m: attempt.charged(accuracy(m, attempt.images.validation)))
    record = attempt.search(task, "meta-editor", training + searching)
    attempt.train_in_turn(supernet.best(record, 100), seconds)


def _by_size(attempt: Attempt, seconds: float) -> None:
    """The control: train the largest of 30 random networks within the limit, then the next."""
    networks = sorted(attempt.within_limit(30, attempt.seed), key=lambda each: -each[0])
    attempt.train_in_turn([values for _, values in networks], seconds)


# Each way, with the times at which its winner is tested. The last of them is its budget.
# The ways that plan for their budget have a second search, of the shorter time.
THIRD = SECONDS / 3
WAYS: list[tuple[str, Callable[[Attempt, float], None], tuple[float, ...]]] = [
    ("random", partial(_by_agent, "random"), (THIRD, SECONDS)),
    ("Optuna", _by_optuna, (THIRD, SECONDS)),
    ("asha with bayes", partial(_by_agent, "asha", proposals="bayes"), (SECONDS,)),
    ("asha with bayes", partial(_by_agent, "asha", proposals="bayes"), (THIRD,)),
    ("meta-editor", partial(_by_agent, "meta-editor"), (THIRD, SECONDS)),
    ("supernet", _by_supernet, (SECONDS,)),
    ("supernet", _by_supernet, (THIRD,)),
    ("largest first", _by_size, (THIRD,)),
]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path)
@click.option("--first-seed", default=0)
@click.option("--seeds", default=10)
def run(folder: Path, out: Path, first_seed: int, seeds: int) -> None:
    """Run each way on each space and seed, on one thread."""
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    images = Images.read(folder)
    out.mkdir(parents=True, exist_ok=True)
    for name, (make, limit) in SPACES.items():
        attempt_with = partial(Attempt, make(), limit, images)
        for _, way, _ in WAYS:  # Compiling and importing are not charged to the first seed.
            way(attempt_with(2**31), 2)
        ranked = attempt_with(0).within_limit(RANKED, seed=2**31)
        if not (path := out / f"{name}-alone.json").exists():
            alone = _alone(attempt_with(0), ranked)
            path.write_text(json.dumps({"alone": alone, "size": [size for size, _ in ranked]}))
        for seed in range(first_seed, first_seed + seeds):
            if not (path := out / f"{name}-seed-{seed}.json").exists():
                path.write_text(json.dumps(_each_way(partial(attempt_with, seed), ranked)))


def _alone(attempt: Attempt, ranked: list[tuple[float, Values]]) -> list[float]:
    attempt.train_in_turn([values for _, values in ranked], np.inf)
    finished = attempt.results[EPOCHS - 1 :: EPOCHS]
    return [accuracy(result.model, attempt.images.test) for result in finished]


def _shared(
    supernet: nas.Supernet, ranked: list[tuple[float, Values]], split: Split
) -> list[float]:
    return [accuracy(supernet.build(values), split) for _, values in ranked]


def _each_way(begin: Callable[[], Attempt], ranked: list[tuple[float, Values]]) -> dict[str, Any]:
    found: dict[str, Any] = {"accuracy": {}}
    for name, way, times in WAYS:
        attempt = begin()
        way(attempt, times[-1])
        for seconds in times:
            found["accuracy"][f"{name}, {seconds:g} s"] = attempt.test_accuracy(seconds)
        if attempt.supernet and times[-1] == SECONDS:
            found["shared"] = _shared(attempt.supernet, ranked, attempt.images.validation)
    return found


@main.command()
@click.argument("out", type=Path)
def tables(out: Path) -> None:
    """Print the means over seeds, each with twice its standard error."""
    for name in SPACES:
        runs = [json.loads(path.read_text()) for path in out.glob(f"{name}-seed-*.json")]
        print(f"{name}, {len(runs)} seeds")
        for way in runs[0]["accuracy"] if runs else ():
            print(f"  {way}:", mean(np.array([each["accuracy"][way] for each in runs]), 1))
        if runs:
            ranked = json.loads((out / f"{name}-alone.json").read_text())
            taus = [stats.kendalltau(each["shared"], ranked["alone"]).statistic for each in runs]
            of_size = stats.kendalltau(ranked["size"], ranked["alone"]).statistic
            print("  Kendall's tau of the supernet:", mean(np.array(taus), 2))
            print(f"  Kendall's tau of size: {of_size:.2f}")


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path)
def ranks(folder: Path, out: Path) -> None:
    """After a run, print the taus of a second training alone, and of a longer-trained supernet."""
    torch.set_num_threads(1)
    images = Images.read(folder)
    for name, (make, limit) in SPACES.items():
        attempt_with = partial(Attempt, make(), limit, images)
        ranked = attempt_with(0).within_limit(RANKED, seed=2**31)
        alone = json.loads((out / f"{name}-alone.json").read_text())["alone"]
        again = _alone(attempt_with(1), ranked)
        shared = _shared(_trained_supernet(attempt_with(0), LONGER), ranked, images.validation)
        for title, scores in (("a second training", again), (f"{LONGER} s of supernet", shared)):
            print(f"{name}, Kendall's tau of {title}: {stats.kendalltau(scores, alone)[0]:.2f}")


@main.command()
@click.argument("downloads")
def proxies(downloads: str) -> None:
    """Print how our proxies rank 100 random cells of NAS-Bench-201, at the paper's size."""
    space = nas.cells("nb201", torch.zeros(1, 3, 32, 32), classes=10)
    indices = np.random.default_rng(0).choice(nb201.CELLS, 100, replace=False)
    cells = list(map(nb201.from_index, indices))
    accuracies = nb201.test_accuracies("cifar10", downloads)[indices]
    for name in ("synflow", "naswot"):
        env = gym.make("NB201-v0", data=downloads, known=name)
        stored = env.get_wrapper_attr("known")(cells)[:, 0]
        ours = [space.measure(name, space.from_notation(nb201.to_string(cell))) for cell in cells]
        for title, first, second in (
            ("ours with the stored", ours, stored),
            ("ours with test accuracy", ours, accuracies),
            ("the stored with test accuracy", stored, accuracies),
        ):
            correlation = stats.spearmanr(first, second, nan_policy="omit").statistic
            print(f"{name}, Spearman's correlation of {title}: {correlation:.3f}")


if __name__ == "__main__":
    main()
