"""The cache, budget, stuck counter and record."""

import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas_gym import ArgumentError, DataError
from nas_gym.nb101 import NASBench101, decode
from nas_gym.wrappers import (
    Budget,
    CacheEvaluations,
    RecordSearch,
    StopWhenStuck,
    load_records,
    save_records,
    wrap_search,
)


def cell(*edges, operations=(0,) * 5):
    matrix = np.zeros((7, 7), int)
    for edge in edges:
        matrix[edge] = 1
    return np.array([*matrix[np.triu_indices(7, 1)], *operations])


# Encodings, and the architecture that each denotes.
POOL = [
    (cell(), None),
    (cell((0, 1)), None),
    (cell((0, 6)), "a"),
    (cell((0, 6), (0, 2), operations=(1,) * 5), "a"),
    (cell((0, 1), (1, 6)), "b"),
    (cell((0, 4), (4, 6)), "b"),
    (cell((0, 1), (1, 6), operations=(2,) * 5), "c"),
    (cell((0, 1), (1, 2), (2, 6)), "d"),
]


@given(
    st.lists(st.sampled_from(POOL), min_size=1, max_size=30),
    st.integers(1, 5),
    st.integers(1, 30),
    st.floats(1, 6000),
    st.integers(1, 8),
    st.permutations(range(4)),
)
def test_the_wrappers_in_any_order_follow_a_plain_model(
    data, proposed, queries, proposals, cost, patience, order
):
    wrappers = [
        CacheEvaluations,
        lambda env: StopWhenStuck(env, patience),
        lambda env: Budget(env, queries=queries, proposals=proposals, cost=cost),
        RecordSearch,
    ]
    env = gym.make("NB101Bandit-v0", data=data, noise="run")
    for k in order:
        env = wrappers[k](env)
    scores, spent, count, streak, stop = {}, 0, 0, 0, ""
    for seed, (choices, name) in enumerate(proposed):
        assert env.reset(seed=seed)[1]["stop"] == stop
        _, reward, _, truncated, info = env.step(choices)
        if stop:
            assert (reward, info["evaluated"]) == (0, False)
        else:
            new = name is not None and name not in scores
            assert (info["valid"], info["cached"]) == (name is not None, name in scores)
            assert (info["cost"] > 0) == new
            assert name is None or scores.setdefault(name, info["score"]) == info["score"]
            spent, count, streak = spent + info["cost"], count + 1, 0 if new else streak + 1
            if len(scores) >= queries or count >= proposals or spent >= cost:
                stop = "budget"
            elif streak >= patience:
                stop = "stuck"
        assert (info["stop"], truncated) == (stop, bool(stop))
    record = env.search.record()
    assert (record.queries, record.proposals, record.cost) == (len(scores), count, spent)
    assert record.history["score"].tolist() == list(scores.values())
    assert record.score == max(scores.values(), default=None)


def test_the_test_score_is_the_chosen_cells_and_stays_out_of_info(data):
    env = wrap_search(gym.make("NB101Bandit-v0", data=data))
    env.reset(seed=0)
    steps = [env.step(choices) for choices, _ in POOL]
    record = env.search.record()
    runs = NASBench101(data).lookup(*decode(record.choices)).runs[108]
    assert record.test == pytest.approx(np.mean([run["final_test_accuracy"] for run in runs]))
    shown = {value for step in steps for value in step[4].values() if isinstance(value, float)}
    assert record.score in shown
    assert not shown & set(record.history["test"])


def test_a_hit_evaluates_nothing_and_restart_forgets(monkeypatch):
    env = wrap_search(gym.make("CountSeq-v0", n=2), proposals=3)
    episodes, evaluated = env.unwrapped.episodes, []
    original = episodes.task.evaluate

    def spy(choices, keys, *rest):
        evaluated.append(int((keys >= 0).sum()))
        original(choices, keys, *rest)

    monkeypatch.setattr(episodes.task, "evaluate", spy)
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step([0, 1])[4]["stop"] for _ in range(3)] == ["", "", "budget"]
        env.search.restart()
    assert evaluated == [1, 0, 0, 1, 0, 0]


def test_a_cache_by_encoding_pays_for_isomorphic_cells(data):
    env = wrap_search(gym.make("NB101Bandit-v0", data=data), key="encoding")
    env.reset(seed=0)
    assert [env.step(POOL[k][0])[4]["cached"] for k in (4, 5, 4)] == [False, False, True]


def test_a_budget_in_minutes_stops():
    env = wrap_search(gym.make("CountSeq-v0"), minutes=0.001)
    env.reset(seed=0)
    env.action_space.seed(0)
    while not env.step(env.action_space.sample())[3]:
        pass
    assert (env.search.record().stop, env.search.record().seconds >= 0.06) == ("budget", True)


@pytest.mark.parametrize("shared", [False, True])
def test_a_vector_is_charged_as_single_environments_are(shared):
    rules = {"queries": 150, "patience": 9, "keep": "proposals"}
    envs = wrap_search(gym.make_vec("CountSeq-v0", 5, n=4), shared=shared, **rules)
    singles = [
        wrap_search(gym.make("CountSeq-v0", n=4), **rules) for _ in range(1 if shared else 5)
    ]
    for env in (envs, *singles):
        env.reset(seed=0)
    envs.action_space.seed(0)
    while not envs.search.stopped:
        actions = envs.action_space.sample()
        rewards = envs.step(actions)[1]
        assert [env.step(a)[1] for env, a in zip(itertools.cycle(singles), actions)] == list(
            rewards
        )
    for ours, env in zip(envs.search.records(), singles, strict=True):
        theirs = env.search.record()
        assert (ours.stop, ours.queries) == (theirs.stop, theirs.queries)
        np.testing.assert_array_equal(ours.history["choices"], theirs.history["choices"])


@pytest.fixture
def saved(tmp_path, data):
    env = wrap_search(gym.make("NB101Bandit-v0", data=data), out=tmp_path, name="../my loop")
    env.reset(seed=7)
    for choices, _ in POOL:
        env.step(choices)
    env.close()
    (path,) = tmp_path.iterdir()
    return env.search.record(), path


def test_a_record_reads_back_and_is_never_overwritten(saved, tmp_path):
    record, path = saved
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert save_records([record], tmp_path) != path
    for loaded in (both := load_records(tmp_path)):
        np.testing.assert_equal(vars(loaded), vars(record))
    assert (len(both), record.agent, record.seed) == (2, "../my loop", 7)


@given(st.data())
def test_a_damaged_record_is_refused_or_still_usable(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("record")
    env = wrap_search(gym.make("CountSeq-v0", n=2), proposals=1, out=folder)
    env.reset(seed=0)
    env.step([0, 0])
    (path,) = folder.iterdir()
    stored = json.loads(path.read_text())
    part = drawn.draw(st.sampled_from([stored, stored["history"]]))
    junk = st.sampled_from([None, "x", 2, [], {}, [[1], [1, 2]], ["x"], [[0.5]]])
    part[drawn.draw(st.sampled_from(sorted(part)))] = drawn.draw(junk)
    path.write_text(json.dumps(stored))
    try:
        (record,) = load_records(folder)
    except DataError as error:
        assert "line 1" in str(error)
    else:
        assert isinstance(record.score, float)
        assert isinstance(record.choices, list)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: Budget(env, queries=0), "queries must be an integer from 1"),
        (lambda env: Budget(env, cost=float("nan")), "cost must be a finite number above 0"),
        (lambda env: Budget(Budget(env)), "already has a Budget"),
        (lambda env: RecordSearch(env, keep="all"), "keep must be one of"),
        (lambda env: Budget(gym.make("CartPole-v1")), "must be a nas-gym environment"),
    ],
)
def test_a_wrong_wrapper_argument_is_named(wrap, message):
    with pytest.raises(ArgumentError, match=message):
        wrap(gym.make("CountSeq-v0"))
