"""The tasks' scores and the reductions' rules."""

import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecords
from nas_gym import ArgumentError
from nas_gym.nb101 import NASBench101, encode

CHAIN = ([[0, 1, 0], [0, 0, 1], [0, 0, 0]], ["input", "conv1x1-bn-relu", "output"])


def expert(reduction, sizes, target):
    """Actions that build the target."""
    if reduction == "bandit":
        return [target]
    if reduction == "sequence":
        return list(target)
    counts = [1 if reduction == "tree" and size == 2 else size for size in sizes]
    starts = np.cumsum([0, *counts])
    decided = [c for c, value in enumerate(target) if value or reduction == "editor"]
    return [starts[c] + (target[c] if counts[c] > 1 else 0) for c in decided] + [starts[-1]]


def build(env, target):
    env.reset(seed=0)
    base = env.unwrapped
    for action in expert(base.reduction, base.search_space.sizes, np.array(target)):
        _, reward, ended, _, info = env.step(action)
        if ended:
            return reward, info
    raise AssertionError("the episode did not end")


@pytest.mark.parametrize("reduction", ["bandit", "editor", "tree", "sequence"])
def test_each_reduction_reaches_the_optimum(reduction, data):
    extra = {"horizon": 30, "stop_action": True} if reduction == "editor" else {}
    _, info = build(gym.make("CountSeq-v0", reduction=reduction, **extra), range(20))
    assert info["score"] == 1

    scores = {
        key: tfrecords.outcome(key, *cell, 108, run=1)[1]
        for key, cell in tfrecords.cells(5).items()
    }
    best = max(scores, key=scores.get)
    env = gym.make("NB101Bandit-v0", data=data, reduction=reduction, **extra)
    _, info = build(env, encode(*tfrecords.cells(5)[best]))
    assert info["score"] == pytest.approx(scores[best])


@given(st.integers(1, 30).flatmap(lambda n: st.lists(st.integers(1, n), min_size=n, max_size=n)))
def test_counting_follows_the_papers_equations(numbers):
    n = len(numbers)
    imbalance = np.square(np.diff([0, *numbers, n + 1])).sum()
    reward, _ = build(gym.make("CountSeq-v0", n=n), np.array(numbers) - 1)
    assert reward == pytest.approx((n + 1) / imbalance)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        (None, lambda s: -math.log(1 + 1e-6 - s)),
        ("cube", lambda s: s**3),
        ("raw", lambda s: s),
    ],
)
def test_reward_maps(data, name, function):
    reward, info = build(gym.make("NB101Bandit-v0", data=data, reward=name), encode(*CHAIN))
    assert reward == pytest.approx(function(info["score"]))


def test_an_invalid_cell_earns_and_costs_nothing(data):
    reward, info = build(gym.make("NB101Bandit-v0", data=data), [0] * 26)
    assert (reward, info["cost"], info["valid"], info["evaluated"]) == (0, 0, False, True)


@pytest.mark.parametrize("epochs", [12, 108])
def test_noise_is_the_mean_or_one_seeded_run(data, epochs):
    runs = NASBench101(data).lookup(*CHAIN).runs[epochs]
    pairs = {(r["final_validation_accuracy"], r["final_training_time"]) for r in runs}

    def draws(noise, seed):
        env = gym.make("NB101Bandit-v0", data=data, epochs=epochs, noise=noise)
        env.reset(seed=seed)
        return [(i["score"], i["cost"]) for i in (env.step(encode(*CHAIN))[4] for _ in range(40))]

    assert set(draws("run", 0)) == pairs
    assert draws("run", 0) == draws("run", 0) != draws("run", 1)
    np.testing.assert_allclose(draws("mean", 0), [np.mean(list(pairs), 0)] * 40)


def test_random_starts_are_uniform_over_cells(data):
    envs = gym.make_vec("NB101Editor-v0", 50_000, data=data)
    choices = envs.reset(seed=0)[1]["choices"]
    _, counts = np.unique(choices, axis=0, return_counts=True)
    assert len(counts) == len(tfrecords.cells(5))
    assert counts.var() == pytest.approx(counts.mean(), rel=0.15)  # As for a Poisson count.


@given(st.lists(st.integers(0, 56), min_size=12, max_size=12), st.sampled_from(["zero", "random"]))
def test_the_editor_sets_one_choice_per_step(data, actions, start):
    env = gym.make("NB101Editor-v0", data=data, start=start)
    assert env.action_space.n == 57
    expected = env.reset(seed=0)[1]["choices"].tolist()
    assert any(expected) == (start == "random")
    edits = [(c, value) for c, size in enumerate([2] * 21 + [3] * 5) for value in range(size)]
    for step, action in enumerate(actions, 1):
        observation, reward, ended, _, info = env.step(action)
        expected[edits[action][0]] = edits[action][1]
        held = [expected[c] == value for c, value in edits]
        assert info["choices"].tolist() == expected
        assert observation.tolist() == pytest.approx([*map(float, held), 1 - step / 12])
        assert info["action_mask"].tolist() == [not flag for flag in held]
        assert ended == info["evaluated"] == (step == 12)
        assert ended or reward == 0


@given(st.lists(st.integers(0, 35), max_size=60))
def test_tree_decisions_are_final(data, actions):
    env = gym.make("NB101Tree-v0", data=data)
    _, before = env.reset(seed=0)
    for step, action in enumerate(actions, 1):
        _, _, ended, _, info = env.step(action)
        changed = info["choices"] != before["choices"]
        assert changed.sum() <= before["action_mask"][action]
        assert not before["choices"][changed].any()
        assert not info["action_mask"][action]
        assert (info["action_mask"] <= before["action_mask"]).all()
        assert ended == (step == 52 or not info["action_mask"][:-1].any())
        if ended:
            break
        before = info


def test_the_picture_and_text_show_what_is_pruned(data):
    choices = encode(*CHAIN)
    choices[2] = 1  # An edge from the input to vertex 3, which leads nowhere.
    frames = []
    for mode, cell in (("ansi", choices), ("rgb_array", choices), ("rgb_array", encode(*CHAIN))):
        env = gym.make("NB101Bandit-v0", data=data, render_mode=mode)
        build(env, cell)
        frames.append(env.render())
    assert "0 input      -> 1 (pruned: -> 3)\n1 conv1x1    -> 6" in frames[0]
    assert (frames[1] != frames[2]).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reduction": "editr"}, "reduction must be one of 'bandit', 'editor'"),
        ({"n": 0}, "n must be an integer from 1 to 256"),
        ({"n": 10**9}, "n must be an integer from 1 to 256"),
        ({"n": 2.5}, "n must be an integer"),
        ({"reduction": "editor", "horizon": -1}, "horizon must be an integer from 1 to 4,096"),
        ({"reduction": "editor", "start": "one"}, "start must be one of 'random', 'zero'"),
        ({"horizon": 3}, "horizon is accepted only with reduction='editor'"),
        ({"reward": "square"}, "reward must be one of"),
        ({"length": 3}, "takes no 'length'; it accepts n, "),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(ArgumentError, match=message):
            make("CountSeq-v0", **arguments)


@pytest.mark.parametrize(
    ("reduction", "action", "message"),
    [
        ("bandit", [0, 1], r"shape \(3,\)"),
        ("bandit", [0.5, 1, 1], "must be integers"),
        ("bandit", [0, 3, 0], r"action\[1\] must be from 0 to 2, not 3"),
        ("editor", [0], "one integer"),
        ("editor", 9, "from 0 to 8, not 9"),
        ("tree", -1, "from 0 to 9, not -1"),
        ("sequence", 3, "from 0 to 2, not 3"),
    ],
)
def test_a_wrong_action_is_named_and_changes_nothing(reduction, action, message):
    env, untouched = (gym.make("CountSeq-v0", n=3, reduction=reduction) for _ in range(2))
    env.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(ArgumentError, match=message):
        env.unwrapped.step(action)
    good = np.ones(env.action_space.shape, int)
    np.testing.assert_array_equal(env.step(good)[0], untouched.step(good)[0])
