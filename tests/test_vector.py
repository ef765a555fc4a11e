"""The native vector environment keeps Gymnasium's whole contract."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import vector

from conftest import REDUCTIONS
from nas_gym import ArgumentError
from nas_gym.wrappers import NumericInfo, wrap_search


def assert_same_info(ours, theirs, rows):
    for key in (key for key in theirs if not key.startswith(("_", "final"))):
        np.testing.assert_array_equal(ours[key][rows], theirs[key][rows])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
def test_it_steps_as_gymnasiums_own_does(data, mode, reduction):
    arguments = {"data": data, "noise": "run", "reduction": reduction}
    native = gym.make_vec("NB101Bandit-v0", 3, autoreset_mode=mode, **arguments)
    sync = gym.make_vec("NB101Bandit-v0", 3, "sync", {"autoreset_mode": mode}, **arguments)
    assert native.metadata["autoreset_mode"] == sync.metadata["autoreset_mode"]

    def reset(seed, mask=None):
        ours, theirs = (
            envs.reset(seed=seed, options=None if mask is None else {"reset_mask": mask})
            for envs in (native, sync)
        )
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_array_equal(ours[1]["_choices"], theirs[1]["_choices"])
        assert_same_info(ours[1], theirs[1], theirs[1]["_choices"])

    reset(4)
    for step in range(120):
        actions = native.action_space.sample()
        ours, theirs = native.step(actions), sync.step(actions)
        np.testing.assert_equal(ours[:4], theirs[:4])
        ended = theirs[2]
        assert_same_info(ours[4], theirs[4], ~ended | (mode != "SameStep"))
        if mode == "SameStep" and ended.any():
            assert_same_info(ours[4]["final_info"], theirs[4]["final_info"], ended)
            np.testing.assert_equal(
                list(ours[4]["final_obs"][ended]), list(theirs[4]["final_obs"][ended])
            )
        if mode == "Disabled" and ended.any():
            reset(None, ended)
        if step % 40 == 7:
            reset(step, np.array([False, True, True]))
        if step % 40 == 27:
            reset([None, step, None])


def test_gymnasiums_vector_wrappers_work():
    envs = gym.make_vec("CountSeq-v0", 2, n=2, reduction="sequence", autoreset_mode="NextStep")
    envs = vector.NormalizeObservation(vector.FlattenObservation(wrap_search(envs, queries=9)))
    envs = vector.DictInfoToList(vector.RecordEpisodeStatistics(vector.ClipReward(envs, 0, 0.5)))
    envs.reset(seed=0)
    infos = [envs.step(np.array([action, 0]))[4][0] for action in (0, 1, 0, 0, 1)]
    assert [info["evaluated"] for info in infos] == [False, True, False, False, True]
    assert (infos[1]["score"], infos[1]["episode"]["r"], infos[4]["cached"]) == (1, 0.5, True)
    with pytest.raises(ArgumentError, match="reset_mask must be"):
        envs.unwrapped.reset(options={"reset_mask": [0, 1]})


def test_shared_searches_with_different_seeds_share_no_stream():
    def starts(seed):
        envs = wrap_search(gym.make_vec("CountSeq-v0", 8, reduction="editor"), shared=True)
        found = set(map(tuple, envs.reset(seed=seed)[1]["choices"]))
        assert envs.search.record().seed in (seed, None)
        return found

    assert starts(0) == starts(0)
    assert len(starts(0) | starts(1)) == 16


def test_some_rows_restart_while_the_others_carry_on():
    envs = wrap_search(gym.make_vec("CountSeq-v0", 2, n=2), proposals=2)
    envs.reset(seed=0)
    actions = np.array([[0, 1], [1, 1]])
    envs.step(actions), envs.step(actions)
    envs.search.restart(np.array([True, False]))
    _, _, _, truncated, info = envs.step(actions[::-1])
    assert (truncated.tolist(), info["cached"].tolist()) == ([False, True], [False, False])
    assert [(r.proposals, r.choices) for r in envs.search.records()] == [(1, [1, 1]), (2, [1, 1])]


def test_a_seeded_reset_makes_a_random_loop_repeat_and_a_late_step_warns(caplog):
    def loop():
        env = wrap_search(gym.make("CountSeq-v0"), queries=5)
        env.reset(seed=0)
        while not env.search.stopped:
            env.step(env.action_space.sample())
        return env

    env = loop()
    assert loop().search.record().choices == env.search.record().choices
    assert not caplog.text
    env.step([0] * 20), env.step([0] * 20)
    assert caplog.text.count("The search has stopped") == 1


def test_stop_can_be_a_number():
    env = NumericInfo(wrap_search(gym.make("CountSeq-v0", n=1), patience=1))
    assert [env.reset(seed=0)[1]["stop"], *(env.step([0])[4]["stop"] for _ in "ab")] == [0, 0, 2]
