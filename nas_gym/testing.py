"""The contract that every task and reduction keeps. Ours are tested by it, and so can yours be."""

import json
import math
import pickle
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from nas_gym.episodes.setup import AnyTask, set_up
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.objective import ENTRY_POINTS
from nas_gym.reductions import REDUCTIONS
from nas_gym.search.record_files import from_json, to_json
from nas_gym.space import INVALID, UNDECIDED, Space
from nas_gym.task import LookupTask, Task
from nas_gym.wrappers import wrap_search

__all__ = ["check_environment", "check_task"]
_SAMPLES = 500


def require(condition: object, rule: str) -> None:
    if not condition:
        raise AssertionError(f"The contract is broken: {rule}.")


def check_task(task: AnyTask, **arguments: Any) -> None:
    """Raise an AssertionError that names the first rule which the task breaks, in any reduction.

        check_task(MyTask, length=6)

    Args:
        task: An id, or whatever `nas_gym.register` takes. A trained task runs dozens of trials.
        **arguments: The task's arguments.
    """
    if isinstance(task, str) and task in gymnasium.registry:
        arguments = gymnasium.spec(task).kwargs | arguments
        task = arguments.pop("task")
    built = set_up(task, **arguments).task
    check_scores(built)
    spec = EnvSpec("Task-v0", **ENTRY_POINTS, kwargs={"task": built})
    for reduction in REDUCTIONS:
        check_environment(spec, reduction=reduction)


def _sample(space: Space) -> Array:
    choices = np.zeros((_SAMPLES, len(space.sizes)), np.int64)
    space.sample(seed_streams(range(_SAMPLES), "check"), np.ones(_SAMPLES, bool), choices)
    return choices


def _check_masks(space: Space) -> None:
    """Check that `possible` allows whatever `identify` calls valid, and nothing else."""
    rng = np.random.default_rng(0)
    rows = np.arange(_SAMPLES)
    choice_of = np.arange(len(space.sizes)).repeat(space.sizes)

    def possible(partial: Array) -> Array:
        given = partial.copy()
        mask = np.asarray(space.possible(given))
        shaped = mask.shape == (len(partial), len(choice_of)) and mask.dtype == bool
        require(shaped, "possible must give booleans, with a column for each value of each choice")
        require(np.array_equal(given, partial), "possible must leave its argument alone")
        return mask

    # Each row decides its choices in an order of its own.
    choices = np.full((_SAMPLES, len(space.sizes)), UNDECIDED)
    for turn in rng.random(choices.shape).argsort(1).T:
        mask = possible(choices) & (choice_of == turn[:, None])
        require(mask.any(1).all(), "possible values must never lead to a choice that has none")
        choices[rows, turn] = (mask + rng.random(mask.shape)).argmax(1) - space.offsets[turn]
    require((space.keys(choices) != INVALID).all(), "possible values must end in a valid row")

    # The masks never lead to what they wrongly rule out, so some choices are drawn without them.
    for share in np.linspace(0.05, 1, 20):
        redrawn = rng.random(choices.shape) < share
        changed = np.where(redrawn, rng.integers(space.sizes, size=choices.shape), choices)
        valid = np.concatenate([choices, changed[space.keys(changed) != INVALID]])
        undecided = rng.random(valid.shape) < rng.random((len(valid), 1))
        mask = possible(np.where(undecided, UNDECIDED, valid))
        kept = np.take_along_axis(mask, space.offsets[:-1] + valid, 1)
        require(kept[undecided].all(), "possible must not rule out a valid architecture")


def check_scores(task: Task) -> None:
    """Check the rules of a space, and of the scores that a lookup task gives it."""
    space = task.space
    if space.has_masks:
        _check_masks(space)
    choices = _sample(space)
    require(((choices >= 0) & (choices < space.sizes)).all(), "samples must be in the space")
    require(np.array_equal(choices, _sample(space)), "samples must follow from the streams")
    before = choices.copy()
    keys = space.keys(choices)
    require(np.array_equal(choices, before), "identify must leave the choices alone")
    require((keys >= INVALID).all(), "a key must be INVALID, or 0 or more")
    valid = keys != INVALID
    require(valid.any(), f"one of {_SAMPLES} samples must be valid")
    rows = np.arange(_SAMPLES) % 2 == 0
    some = np.zeros_like(keys)
    space.identify(choices[::-1].copy(), rows, some)
    require((some[~rows] == INVALID).all(), "a row that is not flagged must get the key INVALID")
    require((some == keys[::-1])[rows].all(), "a key must not depend on the other rows")
    canonical = np.maximum(space.canonical(choices[valid]), 0)
    require((space.keys(canonical) == keys[valid]).all(), "canonical must keep the architecture")
    json.dumps(task.protocol, default=lambda _: require(False, "a protocol must hold JSON values"))
    if not isinstance(task, LookupTask):
        return

    def scores(order: Array) -> Array:
        score, cost = np.zeros((2, _SAMPLES))
        streams = np.repeat(seed_streams([0], "noise"), _SAMPLES)
        task.evaluate(choices[order], keys[order], streams, score, cost)
        require((np.isfinite(cost) & (cost >= 0))[valid[order]].all(), "costs must be 0 or more")
        return np.asarray(score[np.argsort(order)][valid])

    score = scores(np.arange(_SAMPLES))
    again = scores(np.arange(_SAMPLES)[::-1])
    require(np.array_equal(score, again, True), "a score must follow from its row and its stream")
    _, firsts, owners = np.unique(keys[valid], True, True)
    alike = np.allclose(score, score[firsts][owners], equal_nan=True)
    require(alike, "choices that have one key must have one score")
    sign = -1 if task.minimise else 1
    best = math.inf if task.optimum is None else sign * task.optimum
    if task.noisy:
        score = task.mean_scores(choices[valid])
    require(not (sign * score > best + 1e-9).any(), "no score may be better than the optimum")
    shape = (np.count_nonzero(valid), len(task.metric_names))
    require(task.metrics(choices[valid]).shape == shape, "metrics must have a column for each name")


def check_environment(env: str | EnvSpec, **arguments: Any) -> None:
    """Raise an AssertionError that names the first rule which the environment breaks.

    It must pass Gymnasium's checker, agree with its vector form, and survive pickling in a search.

        check_environment("CountSeq-v0", reduction=Mine)

    Args:
        env: An id, or whatever `nas_gym.register` takes.
        **arguments: The environment's arguments.
    """
    check_env(gymnasium.make(env, **arguments).unwrapped)
    envs = wrap_search(gymnasium.make_vec(env, 2, **arguments), proposals=10**6)
    singles = [wrap_search(gymnasium.make(env, **arguments), proposals=10**6) for _ in range(2)]
    lengths = [0, 0]
    observations, _ = envs.reset(seed=5)
    seen = [single.reset(seed=5 + row)[0] for row, single in enumerate(singles)]
    limit = singles[0].unwrapped.max_steps
    for step in range(max(6, 2 * limit + 1)):
        for row, observation in enumerate(seen):
            require(observation in envs.single_observation_space, "observations are from 0 to 1")
            batched = observations["state"] if isinstance(observations, dict) else observations
            alone = observation["state"] if isinstance(observation, dict) else observation
            require(np.array_equal(alone, batched[row]), "a row must not depend on the others")
        if step == limit:
            singles[1] = pickle.loads(pickle.dumps(singles[1]))
        actions = envs.action_space.sample()
        observations, rewards, ended, _, infos = envs.step(actions)
        for row, single in enumerate(singles):
            seen[row], reward, terminated, _, info = single.step(actions[row])
            batch = infos.get("final_info", infos) | {"reward": rewards, "ended": ended}
            alone = info | {"reward": reward, "ended": terminated}
            same = all(k == "stop" or np.allclose(alone[k], batch[k][row]) for k in alone)
            require(same, "a row of a vector, and a pickle, must step as a single environment does")
            lengths[row] = 0 if terminated else lengths[row] + 1
            require(lengths[row] < limit, "an episode must end within the steps that it declares")
            seen[row] = single.reset()[0] if terminated else seen[row]
    record = singles[0].search.record()
    loaded = from_json(json.loads(json.dumps(to_json(record))))
    require(loaded.choices == record.choices, "a record must read back")
    require(loaded.choices is None or loaded.describe(), "describe must give a text")
