"""A step of LearnToSearch-v1 and a proposal of our policies, beside a proposal of `bayes`."""

import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from measure import Row, faster, one_core
from searches import per_proposal

from nas_gym.meta.edits import FIRST_EDIT, UNIFORM
from nas_gym.meta.history import MAX_EDITS

FAMILIES = ("NB201-v0", "NBGraph-v0", "LCBench-v0")


def per_step(task: str) -> float:
    envs = gym.make_vec("LearnToSearch-v1", 256, tasks=[task])
    observations, _ = envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    start = time.process_time()
    for _ in range(50):
        observations = envs.step(observations[:, :, 0].argmax(1))[0]
    return (time.process_time() - start) / 50 / 256


def per_trial_in_the_editor() -> float:
    """A trial is a parent and a last edit, each drawn among the allowed ones, off the clock."""
    envs = gym.make_vec("LearnToSearch-v1", 256, reduction="editor", copy=False)
    _, info = envs.reset(seed=0)
    rng = np.random.default_rng(0)
    seconds = []
    trials = []
    for _ in range(300):
        weights = rng.random(info["action_mask"].shape, np.float32) * info["action_mask"]
        weights[:, FIRST_EDIT : FIRST_EDIT + MAX_EDITS] = 0
        weights[:, UNIFORM] = 1e-9
        actions = weights.argmax(1)
        start = time.process_time()
        info = envs.step(actions)[-1]
        seconds.append(time.process_time() - start)
        trials.append(np.count_nonzero(info["evaluated"]))
    return sum(seconds[100:]) / int(sum(trials[100:]))  # The first episode compiles.


def share_of_training() -> float:
    """Return the environment's share of the time that the README's policy takes to train."""
    from sb3_contrib import MaskablePPO

    from nas_gym.sb3 import EditorPolicy, SearchVecEnv

    seconds = []

    class Timed(SearchVecEnv):
        def step_wait(self) -> Any:
            start = time.process_time()
            result = super().step_wait()
            seconds.append(time.process_time() - start)
            return result

    tasks = [("Generated-v0", {"plateaus": 0.3})]
    envs = Timed(gym.make_vec("LearnToSearch-v1", 128, reduction="editor", tasks=tasks))
    model = MaskablePPO(EditorPolicy, envs, 3e-3, n_steps=32, batch_size=512, n_epochs=1, seed=0)
    model.learn(4096)
    seconds.clear()
    start = time.process_time()
    model.learn(40_000)
    return sum(seconds) / (time.process_time() - start)


def rows(_: str) -> Iterator[Row]:
    with one_core():
        step = per_step("Generated-v0")
        yield Row("LearnToSearch-v1 on Generated-v0, per step of 256", f"{step * 1e6:.1f} µs")
        trial = per_trial_in_the_editor()
        yield faster("Its editor, per trial of 256", trial, "candidates", step, "1x")
        yield Row("Its share of training", f"{share_of_training():.0%}", target="25%")
        for env_id in FAMILIES:
            bayes = per_proposal(env_id, "bayes", 32, queries=100)
            for agent in ("meta-editor", "meta-rl"):
                ours = per_proposal(env_id, agent, 128, queries=100)
                yield faster(f"{agent}, per proposal, {env_id}", ours, "bayes", bayes)
