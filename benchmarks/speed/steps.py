"""The cost of an environment step, beside CartPole-v1's."""

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import gymnasium as gym
from measure import Row, one_core

BATCH = 1024
ENV_IDS = ["CountSeq-v0", "NB101Bandit-v0", "NB101Editor-v0", "NB101Tree-v0", "NBGraph-v0"]


def single(env_id: str, **arguments: Any) -> Callable[[], float]:
    """Times random steps, with the resets that they need."""
    env = gym.make(env_id, **arguments)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(4000)]

    def run() -> float:
        env.reset(seed=0)
        start = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return (time.process_time() - start) / len(actions)

    return run


def vector(env_id: str, **arguments: Any) -> Callable[[], float]:
    envs = gym.make_vec(env_id, BATCH, **arguments)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(120)]
    envs.reset(seed=0)

    def run() -> float:
        start = time.process_time()
        for action in actions:
            envs.step(action)
        return (time.process_time() - start) / len(actions) / BATCH

    return run


def rows(data: str) -> Iterator[Row]:
    cartpole = single("CartPole-v1")
    kinds = (("gym.make", single, "at most 2"), (f"make_vec of {BATCH}", vector, "at most 0.02"))
    with one_core():
        for kind, timer, target in kinds:
            for env_id in ENV_IDS:
                ours = timer(f"nas_gym:{env_id}", **({"data": data} if "NB101" in env_id else {}))
                # Taken in turns, so that a change in the machine's speed reaches both.
                pairs = [(ours(), cartpole()) for _ in range(8)][1:]
                mine, theirs = (median(times) for times in zip(*pairs, strict=True))
                yield Row(
                    f"{env_id}, {kind}, per environment step",
                    f"{mine * 1e6:.2f} µs",
                    f"CartPole-v1: {theirs * 1e6:.1f} µs",
                    f"{mine / theirs:.3f} of it",
                    target,
                )
