"""What Gymnasium and Stable-Baselines3 expect, of every registered environment."""

import json
import pickle
import re
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as check_sb3_env

import nas_gym
from conftest import REDUCTIONS, TASK_IDS
from nas_gym.testing import check_environment, check_scores
from nas_gym.wrappers import wrap_search


@pytest.fixture(params=[*zip(TASK_IDS, cycle(REDUCTIONS), strict=False)], ids="-".join)
def one_of_each(request, arguments):
    """Every registered task, in one reduction after another."""
    env_id, reduction = request.param
    return env_id, arguments(env_id) | {"reduction": reduction}


def play(env, seed, steps=60):
    env.action_space.seed(seed)
    seen = [env.reset(seed=seed)]
    for _ in range(steps):
        seen.append(env.step(env.action_space.sample()))
        if seen[-1][2] or seen[-1][3]:
            seen.append(env.reset())
    return seen


def test_every_environment_in_the_package_is_listed():
    specs = gym.registry.values()
    ours = [
        spec.id
        for spec in specs
        if str(spec.entry_point).startswith("nas_gym")
        if re.fullmatch(r"\w*|nas_gym\..*", str(spec.kwargs.get("task", "")))  # Not a test's own.
    ]
    assert sorted(ours) == sorted(nas_gym.ENV_IDS)


def test_stable_baselines_checker_passes_without_a_warning(one_of_each):
    env_id, arguments = one_of_each
    check_sb3_env(gym.make(env_id, **arguments))
    check_sb3_env(wrap_search(gym.make(env_id, **arguments)))


def test_info_has_the_same_keys_and_types_throughout(one_of_each):
    env_id, arguments = one_of_each
    infos = [entry[-1] for entry in play(gym.make(env_id, **arguments), 0, 30)]
    keys = {"evaluated", "valid", "score", "cost", "choices"}
    assert set(infos[0]) == keys | (
        set() if arguments["reduction"] in ("bandit", "box") else {"action_mask"}
    )
    kinds = {tuple((k, type(v), np.asarray(v).dtype) for k, v in info.items()) for info in infos}
    assert len(kinds) == 1


def test_a_pickle_carries_on_where_it_was(one_of_each):
    env_id, arguments = one_of_each
    env = wrap_search(gym.make(env_id, **arguments), proposals=1000)
    play(env, 0, 25)
    stored = pickle.dumps(env)  # Large tables are reopened, not copied.
    assert len(stored) < 400_000 or env.search.saver.has_model
    copy = pickle.loads(stored)
    action = env.action_space.sample()
    assert data_equivalence(env.step(action), copy.step(action))
    assert data_equivalence(play(env, 1, 25), play(copy, 1, 25))
    assert copy.search.record().proposals == env.search.record().proposals


def test_a_spec_rebuilds_the_wrapped_environment_through_json(one_of_each, tmp_path):
    env_id, arguments = one_of_each
    if "data" in arguments:
        arguments["data"] = Path(arguments["data"])
    env = wrap_search(gym.make(env_id, **arguments), proposals=np.int64(3), out=tmp_path)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    steps = 3 * env.unwrapped.max_steps + 2
    assert json.loads(rebuilt.spec.to_json()) == json.loads(env.spec.to_json())
    assert data_equivalence(play(env, 0, steps), play(rebuilt, 0, steps))
    assert rebuilt.search.record().stop == "budget"


def test_it_keeps_the_contract(each_env):
    env_id, arguments = each_env
    check_environment(env_id, **arguments)
    check_scores(gym.make(env_id, **arguments).unwrapped.episodes.task)


def test_a_spec_has_the_version_of_its_id():
    for env_id in nas_gym.ENV_IDS:
        assert env_id.endswith(f"-v{gym.spec(env_id).version}")


# Its checker advises flat arrays, which would hide that the rows are alike.
@pytest.mark.filterwarnings("ignore:.*unconventional shape:UserWarning")
@pytest.mark.parametrize(
    ("reduction", "trial_info", "cost"),
    [("candidates", False, None), ("editor", True, None), ("editor", False, 9)],
)
def test_whole_searches_keep_the_same_contracts(reduction, trial_info, cost):
    tasks = ["Generated-v0", ("CountSeq-v0", {"n": np.int64(5)})]
    if cost:
        tasks = [("Generated-v0", {"multi_fidelity": True})]
    given = {"reduction": reduction, "trial_info": trial_info, "cost": cost}
    env = gym.make("LearnToSearch-v1", tasks=tasks, queries=7, **given)
    check_env(env.unwrapped, skip_render_check=True)
    check_sb3_env(env)
    seen = play(env, 0, 25)
    infos = [entry[-1] for entry in seen]
    kinds = {tuple((k, type(v), np.asarray(v).dtype) for k, v in info.items()) for info in infos}
    assert len(kinds) == 1
    assert ("score" in infos[0]) is trial_info
    copy = pickle.loads(pickle.dumps(env))
    assert data_equivalence(env.step(0), copy.step(0))
    assert data_equivalence(seen, play(gym.make(EnvSpec.from_json(env.spec.to_json())), 0, 25))


@pytest.mark.parametrize("env_id", TASK_IDS)
def test_frames_show_the_architecture(env_id, arguments):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(env_id, render_mode=mode, **arguments(env_id) | {"reduction": "bandit"})
        env.reset(seed=0)
        first = env.render()
        env.step(env.action_space.nvec - 1)
        assert not np.array_equal(env.render(), first)
        assert isinstance(first, str) if mode == "ansi" else first.shape == (320, 512, 3)
