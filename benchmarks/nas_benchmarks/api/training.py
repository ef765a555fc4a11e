"""Making the folder with which an agent uses past tasks, or made-up ones."""

import importlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from nas_agents.portfolio import greedy_list
from nas_agents.transfer.folder import Trained, load
from nas_agents.transfer.past import Embedding, completed, plain_choices
from nas_agents.transfer.prior import CAPACITY, fit_kernel, on_scales
from nas_agents.transfer.reinforcement import PAIRS, Reinforcement
from nas_gym import ArgumentError, checks
from nas_gym.data.progress import progress_bar
from nas_gym.errors import require_extra
from nas_gym.space import Space

# By agent, the module that trains its network on generated tasks.
_NETWORKS = {
    "meta-rl": "nas_agents.meta.training",
    "meta-editor": "nas_agents.meta.editor_training",
}
AGENTS = ("portfolio", "bayes", "learned", *_NETWORKS)
STEPS = 200_000
CHECKPOINTS = 4


def train(
    env: str,
    agent: str = "learned",
    *,
    out: str | os.PathLike[str],
    datasets: str | Sequence[str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    queries: int = 50,
    steps: int = STEPS,
    minutes: float | None = None,
    seed: int = 0,
    progress: bool = False,
) -> "Trained | TrainedNetwork":
    """Learn from the data sets of a lookup environment, for an agent's setting `trained`.

        train("NBGraph-v0", datasets=["cora", "citeseer", "pubmed"], out="policy")
        search("NBGraph-v0", make_agent("learned", trained="policy"), env_kwargs={"dataset": "cs"})

    Args:
        env: A lookup environment that has several data sets.
        env_kwargs: The environment's arguments.
        seed: The source of all the training's randomness.
        progress: Whether to show a progress bar.
        agent: "portfolio", "bayes" or "learned". A folder for "learned" serves all three.
            Or "meta-rl" or "meta-editor", on "Generated-v0", for their setting `weights`.
        out: A new or empty folder. It always holds the best policy so far, so Ctrl-C loses little.
        datasets: By default, all that the environment has.
        queries: The length of the searches that the policy trains on.
        steps: Trials in all those searches together, though `meta-editor` makes about 1.4 for each.
            With 0, the policy stays untrained.
        minutes: Stop by then, even with steps left. Otherwise the seed repeats the folder exactly.

    Returns:
        What the folder holds, with its `datasets` and the facts of its `training`.
    """
    limit = math.inf if minutes is None else 60 * checks.positive("minutes", minutes)
    deadline = time.monotonic() + limit
    folder = Path(out).expanduser()
    checks.one_of("agent", agent, AGENTS)
    training = {
        "agent": agent,
        "env": env,
        "queries": checks.integer("queries", queries, 2, CAPACITY),
        "seed": checks.integer("seed", seed, 0, 2**63),
    }
    steps = checks.integer("steps", steps, 0, 10**10)
    if agent in _NETWORKS:
        if env != "Generated-v0" or datasets or env_kwargs:
            raise ArgumentError(f"{agent} trains on all of Generated-v0, with no arguments")
        return _train_network(agent, folder, seed, steps, deadline, progress)
    envs: Any = gymnasium.make_vec(
        gymnasium.spec("LearnToSearch-v0"),  # Its id would draw a warning that there is a v1.
        2 * PAIRS,
        env=env,
        env_kwargs=env_kwargs,
        datasets=datasets,
        queries=queries,
    )
    stack = envs.searches.stack
    if agent == "learned" and len(stack.parts) < 2:
        raise ArgumentError("learned needs two data sets or more: it practises on each in turn")
    ordered = list(compress(envs.search_space.names, envs.search_space.ordered))
    # A space describes only its own architectures, and these data sets may have different ones.
    space = envs.search_space if stack.alike else Space(envs.search_space.choices)
    # One thread is faster at this size, and gives the same sums on any machine.
    with _claimed(folder), threadpool_limits(1, "blas"):
        rng = np.random.default_rng(seed)
        architectures = stack.architectures
        embed = Embedding(space, space.names, ordered, architectures)
        # Failed and diverged runs count as the worst ordinary one, or they would swamp the prior.
        scores = completed(np.maximum(stack.scores, stack.ranges[:, :1]), embed, architectures)
        past = on_scales(scores)
        kernel = fit_kernel(past, lambda rows: embed(architectures[rows]), embed.widths, rng)
        choices = plain_choices(space)
        portfolio = greedy_list(past, rng)
        trained = Trained(
            folder, list(stack.parts), choices, ordered, architectures, scores, portfolio, kernel
        )
        if agent != "learned":
            replace(trained, training=training).save()
            return load(agent, folder)
        embed.weigh(kernel.weights)
        learner = Reinforcement(envs, trained, ~np.isnan(stack.scores), embed, seed)
        with progress_bar(
            "training", steps, unit="step", unit_scale=True, disable=not (progress and steps)
        ) as bar:
            for policy, facts in _better_policies(learner, steps, deadline, bar.update):
                replace(trained, policy=policy, training=training | facts).save()
                if "return" in facts:
                    bar.set_postfix_str(f"best return {facts['return']:.6f}")
    return load(agent, folder)


class TrainedNetwork(NamedTuple):
    """What `train` made for `meta-rl` or `meta-editor`."""

    folder: Path
    datasets: list[str]
    training: dict[str, Any]


def _train_network(
    agent: str, folder: Path, seed: int, steps: int, deadline: float, progress: bool
) -> TrainedNetwork:
    if agent == "meta-rl":
        require_extra("Training meta-rl", "torch", "torch")
    training = importlib.import_module(_NETWORKS[agent])
    rounds = math.ceil(steps / training.STEPS_PER_ROUND)
    facts: dict[str, Any] = {"agent": agent, "seed": seed}
    with (
        _claimed(folder),
        threadpool_limits(1, "blas"),
        progress_bar("training", rounds + 1, disable=not progress) as bar,
    ):
        for done, (network, earned) in enumerate(training.train(rounds, seed)):
            facts |= {"steps": done * training.STEPS_PER_ROUND, "return": earned}
            network.save(folder, facts)
            bar.update()
            if time.monotonic() > deadline:
                break
    return TrainedNetwork(folder, [], facts)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Keep any other training out of the folder, which must be new or empty."""
    refusal = ArgumentError(f"{folder} is not an empty folder: choose another, or remove it")
    claim = folder / "training.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        claim.touch(exist_ok=False)
    except FileExistsError:
        raise refusal from None
    try:
        if list(folder.iterdir()) != [claim]:
            raise refusal
        yield
    finally:
        claim.unlink()


def _better_policies(
    learner: Reinforcement, steps: int, deadline: float, count: Callable[[int], object]
) -> Iterator[tuple[Any, dict[str, float]]]:
    """Yield the best policy so far and its facts: at the start, and at each checkpoint."""

    def out_of_time() -> bool:
        return time.monotonic() > deadline

    best = learner.policy
    facts: dict[str, float] = {"steps": 0, "policy_from_step": 0}
    yield best, facts
    began = time.monotonic()
    if not steps or math.isnan(first := learner.judge(best, out_of_time)):
        return
    last_call = deadline - 1.5 * (time.monotonic() - began)  # Leaves time for one more judgement.
    facts |= {"untrained_return": first, "return": first}
    yield best, facts
    for checkpoint in range(1, CHECKPOINTS + 1):
        while learner.steps < steps * checkpoint / CHECKPOINTS and time.monotonic() < last_call:
            before = learner.steps
            learner.round()
            count(min(learner.steps, steps) - before)
        if learner.steps > facts["steps"]:
            facts["steps"] = learner.steps
            if (found := learner.judge(learner.policy, out_of_time)) > facts["return"]:
                best = learner.policy
                facts |= {"return": found, "policy_from_step": learner.steps}
            yield best, facts
