"""How far the main kernels are from the machine's limit.

The limit is the longer of two times: for the arithmetic, at the rate of a large matrix product,
and for reading the data once, at the rate of a dot product on an array of the same size.
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from measure import Row, one_core
from threadpoolctl import threadpool_limits

from nas_agents.base import problem_of
from nas_agents.gp.gaussian_process import GaussianProcess, Prior
from nas_agents.neural.controller import Controller, ControllerSettings
from nas_agents.neural.ensemble import Ensemble
from nas_agents.neural.learning import LearningSettings
from nas_agents.neural.step_policy import StepPolicy

RNG = np.random.default_rng(0)


def _seconds(work: Callable[[], Any], calls: int = 20) -> float:
    work()
    return min(timeit.repeat(work, number=calls, repeat=15)) / calls


def _row(work: str, seconds: float, operations: float, read: float, held: int) -> Row:
    """One call makes so many `operations`, and reads so many numbers from among those `held`."""
    square, array = np.ones((512, 512), np.float32), np.ones(held // 2, np.float32)
    other = array.copy()
    arithmetic = operations * _seconds(lambda: square @ square, 3) / (2 * 512**3)
    many = np.broadcast_to(other, (64, len(other)))  # So that the call itself counts for little.
    reading = read * _seconds(lambda: np.vecdot(many, array), 3) / (64 * held)
    limit, name = max((arithmetic, "arithmetic"), (reading, "reading"))
    beside = f"{name}: {limit * 1e6:.3g} µs"
    return Row(work, f"{seconds * 1e6:.3g} µs", beside, f"{seconds / limit:.1f}x the limit")


def _controller() -> Iterator[Row]:
    space = problem_of(gym.make("CountSeq-v0")).space
    controller = Controller(space, range(8), ControllerSettings())
    every, steps = np.ones(8, np.bool_), len(space.sizes)
    lstm, tokens = controller.lstm.values[0].size, controller.tokens.values[0].size
    once = steps * lstm + tokens
    drawing = _seconds(partial(controller.sample, every)) / 8
    yield _row("The controller draws 20 choices", drawing, 2 * once, once, lstm)
    examples = controller.sample(every)[:, None].copy()
    learning, adam = (
        _seconds(partial(controller.imitate, every, examples, np.full(8, count), np.zeros(8))) / 8
        for count in (1, 0)
    )
    yield _row("Its gradient", learning - adam, 6 * once, 2 * once, lstm)
    size = lstm + tokens
    yield _row("Adam's step on its weights", adam, 12 * size, 8 * size, 8 * 3 * size)


def _editor() -> Row:
    rows, features, actions, steps = 100, 58, 57, 12
    policy = StepPolicy(features, actions, steps, range(rows), LearningSettings())
    every, mask = np.ones(rows, np.bool_), np.ones((rows, actions), np.int8)
    seen = np.tile(RNG.integers(2, size=(rows, features)), (steps, 1, 1)).astype(np.float32)
    for step in range(1, steps):  # An edit changes two features, and the clock a third.
        edited = np.arange(rows)[:, None], RNG.integers(features, size=(rows, 3))
        seen[(slice(step, None), *edited)] += 1

    def episode() -> None:
        for observation in seen:
            policy.act(every, observation, mask)
        policy.reinforce(every, ~every, np.zeros(rows))

    weights = (features / 2 + 3 * steps) * 64
    touched = weights + steps * (2 * features + 3 * 64)
    seconds = _seconds(episode) / rows
    work = "The Editor's policy plays an episode"
    return _row(work, seconds, 2 * weights + steps * 20 * 64, touched, policy.first.values.size)


def _process() -> Row:
    results, candidates, width = 64, 384, 64
    process = GaussianProcess(np.array([width]), Prior(np.array([0.1]), np.ones(1)))
    process.condition(RNG.random((results, width), np.float32), RNG.random(results))
    seconds = _seconds(partial(process.predict, RNG.random((candidates, width), np.float32)))
    operations = candidates * results * (2 * width + results + 20)
    read = candidates * (width + results)
    return _row("bayes predicts 384 candidates from 64 results", seconds, operations, read, read)


def _ensemble() -> Row:
    ensemble = Ensemble(5, [30, *[20] * 10], 0.01, RNG)
    fit = partial(ensemble.fit, RNG.random((32, 30)), 1 + RNG.random(32), epochs=200)
    seconds = _seconds(fit, 1) / 1000
    size = ensemble.weights.values[0].size
    return _row("bananas trains a network on a batch", seconds, 6 * 32 * size, 10 * size, 4 * size)


def rows(_: str) -> Iterator[Row]:
    with one_core(), threadpool_limits(1):
        yield from _controller()
        yield from (_editor(), _process(), _ensemble())
