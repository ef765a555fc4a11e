"""A step of LearnToSearch-v1 and a proposal of our policies, beside a proposal of `bayes`."""

import time
from collections.abc import Iterator

import gymnasium as gym
from measure import Row, faster, one_core
from searches import per_proposal

FAMILIES = ("NB201-v0", "NBGraph-v0", "LCBench-v0")


def per_step(task: str) -> float:
    envs = gym.make_vec("LearnToSearch-v1", 256, tasks=[task])
    observations, _ = envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    start = time.process_time()
    for _ in range(50):
        observations = envs.step(observations[:, :, 0].argmax(1))[0]
    return (time.process_time() - start) / 50 / 256


def rows(_: str) -> Iterator[Row]:
    with one_core():
        step = per_step("Generated-v0")
        yield Row("LearnToSearch-v1 on Generated-v0, per step of 256", f"{step * 1e6:.1f} µs")
        for env_id in FAMILIES:
            bayes = per_proposal(env_id, "bayes", 32, queries=100)
            for agent in ("meta-editor", "meta-rl"):
                ours = per_proposal(env_id, agent, 128, queries=100)
                yield faster(f"{agent}, per proposal, {env_id}", ours, "bayes", bayes)
