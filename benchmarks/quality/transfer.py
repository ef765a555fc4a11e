"""Checks beside `nas-gym reproduce learning-to-search`, on LCBench.

python benchmarks/quality/transfer.py misleading|syne-tune|steps [FOLDER OF DOWNLOADS]

syne-tune needs `pip install syne-tune xgboost scikit-learn`.
"""

import itertools
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

import nas_gym
from nas_agents import make_agent
from nas_benchmarks import compare, train
from nas_benchmarks.reporting import stats
from nas_gym.kernels.jit import Array
from nas_gym.meta.families import stack_of
from nas_gym.space import INVALID
from nas_gym.tasks.lcbench import DATASETS, LCBenchTask

ENV = "LCBench-v0"
NAMES = sorted(DATASETS)
SHUFFLE = np.random.default_rng(0).permutation(2000)


class Reversed(LCBenchTask):
    """A past in which the worst settings were the best."""

    minimise = True


class Shuffled(LCBenchTask):
    """A past whose data sets agree as usual, but about the wrong settings."""

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        others = np.where(keys == INVALID, INVALID, SHUFFLE[keys])
        super().evaluate(choices, others, streams, score, cost)

    def listing(self) -> tuple[Array, Array]:
        choices, scores = super().listing()
        return choices, scores[SHUFFLE]


def folds() -> Iterator[tuple[list[str], list[str]]]:
    for fold in range(5):
        yield [name for name in NAMES if name not in NAMES[fold::5]], NAMES[fold::5]


def misleading(given: dict[str, Any]) -> None:
    """Mean regret at 50 queries. Nothing is held out: a spoilt copy of a data set is no help."""
    regrets = defaultdict(list)

    def run(label: str, agent: Any, name: str, seeds: int) -> None:
        own = given | {"dataset": name}
        results = compare(ENV, {label: agent}, env_kwargs=own, queries=50, seeds=seeds, workers=0)
        regrets[label].append(np.mean([r.optimum - r.score for r in results.records[label]]))  # type: ignore[operator]

    for name in NAMES:
        run("random", make_agent("random"), name, 200)
    for kind in (Reversed, Shuffled):
        nas_gym.register(env := f"{kind.__name__}-v0", kind)
        with tempfile.TemporaryDirectory() as out:
            train(env, env_kwargs=given, steps=20_000, out=out)
            for agent, name in itertools.product(("portfolio", "bayes", "learned"), NAMES):
                run(f"{agent}, {kind.__name__}", make_agent(agent, trained=out), name, 2)
    for label, values in regrets.items():
        lead = stats.mean(np.subtract(regrets["random"], values)).text()
        print(f"{label:<22}{np.mean(values):6.2f}   ahead of random search by {lead}")


def syne_tune(given: dict[str, Any]) -> None:
    """Its quantile transfer ignores results, so one list of suggestions serves a whole fold."""
    import pandas as pd
    from scipy.stats import spearmanr
    from syne_tune.config_space import loguniform, uniform
    from syne_tune.optimizer.schedulers.transfer_learning import (
        transfer_learning_task_evaluation as past_tasks,
    )
    from syne_tune.optimizer.schedulers.transfer_learning.quantile_based import (
        quantile_based_searcher,
    )

    stack = stack_of(ENV, given, NAMES)
    space = stack.parts[NAMES[0]].space
    scores = dict(zip(NAMES, stack.scores, strict=True))
    rows = pd.DataFrame(map(space.values_of, stack.architectures)).astype(float)
    row_of = np.argsort(space.keys(stack.architectures))
    ranges: Any = space.choices
    domains = {k: (loguniform if r.log else uniform)(r[0], r[-1]) for k, r in ranges.items()}
    regrets = defaultdict(list)
    agreement = []
    for past, held_out in folds():
        evaluations = {  # It minimises.
            name: past_tasks.TransferLearningTaskEvaluations(
                domains, rows, ["error"], 100 - scores[name].reshape(-1, 1, 1, 1)
            )
            for name in past
        }
        searcher = quantile_based_searcher.QuantileBasedSurrogateSearcher(
            domains, evaluations, random_seed=0
        )
        predicted = searcher.model_pipeline.predict(rows).reshape(-1, 1)
        agreement += [spearmanr(-predicted[:, 0], scores[name])[0] for name in held_out]
        for label in ("as it comes", "drawing from the table's rows"):
            if label != "as it comes":
                searcher.X_candidates = rows
                searcher.mu_pred = predicted
                searcher.sigma_pred = searcher.sigma_pred[: len(rows)]
            lists = []
            for _ in range(10):
                tried: dict[int, None] = {}  # Repeats are free, as they are for every agent.
                for _ in range(2000):
                    key = space.keys(np.array([space.indices_of(searcher.suggest())])).item()
                    tried[row_of[key]] = None
                    if len(tried) == 50:
                        break
                lists.append(list(tried))
            for name in held_out:
                best = [[scores[name][t[:n]].max() for n in (10, 50)] for t in lists]
                regrets[label].append(scores[name].max() - np.mean(best, 0))
    print(f"Rank correlation of its model with held-out scores: {np.mean(agreement):.2f}")
    for label, values in regrets.items():
        print(f"{label}: regret at 10 and 50 queries {np.mean(values, 0).round(2)}")


def steps(given: dict[str, Any]) -> None:
    """CPU time of a vector step, as a multiple of the wrapped bandit's, over interleaved runs."""
    for env, own in ((ENV, given), ("NB201-v0", given), ("HPOLib-v0", given), ("NBGraph-v0", {})):
        for rows, queries in ((64, 10), (64, 50), (1024, 10), (1024, 50)):
            whole = gym.make_vec("LearnToSearch-v0", rows, env=env, env_kwargs=own, queries=queries)
            pair = (whole, gym.make_vec(env, rows, **own))
            seconds = []
            whole.action_space.seed(0)
            actions = [whole.action_space.sample() for _ in range(10)] * 5
            for envs in pair * 7:
                envs.reset(seed=0)
                start = time.process_time()
                for action in actions:
                    envs.step(action)
                seconds.append((time.process_time() - start) / len(actions))
            ours, bandit = np.median(np.reshape(seconds, (-1, 2)), 0)
            print(
                f"{env} {rows} rows, {queries} queries: {ours * 1e6:.0f} µs, {ours / bandit:.1f}x"
            )


if __name__ == "__main__":
    check = {"misleading": misleading, "syne-tune": syne_tune, "steps": steps}[sys.argv[1]]
    check({"data": sys.argv[2]} if len(sys.argv) > 2 else {})
