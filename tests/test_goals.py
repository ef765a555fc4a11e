"""The rules of limits, several objectives and fidelity, on a table and on a live objective."""

import itertools
import math
import os

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import objectives
import samples
from nas_benchmarks import load_results, resume, search
from nas_gym import ArgumentError, Objective
from nas_gym.goals import Goal, non_dominated
from nas_gym.wrappers import wrap_search

pytestmark = pytest.mark.usefixtures("calls", "no_report")
SIZES = [3, 1, None, 2, 9, 5]  # The score is the place plus 1.
sized = Objective({"x": range(6)}, lambda x: {"score": x + 1, "test": -x, "size": SIZES[x]})


@pytest.fixture(params=["table", "objective"])
def task(request, tmp_path):
    rows = [["x", "score", "size"], *([x, x + 1, size] for x, size in enumerate(SIZES))]
    table = {"data": samples.write_csv(tmp_path / "t.csv", rows), "metrics": "size"}
    return (sized.spec, {}) if request.param == "objective" else (gym.spec("NASTable-v0"), table)


def test_what_is_over_a_limit_is_charged_but_neither_wins_nor_pays(task):
    env = wrap_search(gym.make(task[0], **task[1], limit="size <= 3"), queries=9)
    env.reset(seed=0)
    steps = [env.step([x]) for x in (4, 0, 1, 2, 3, 5, 4)]
    assert [info["feasible"] for *_, info in steps] == [0, 1, 1, 0, 1, 0, 0]
    assert [info["metrics"][0] for *_, info in steps] == [9, 3, 1, math.inf, 2, 5, 9]
    within, over = ([s[1] for s in steps if s[4]["feasible"] == flag] for flag in (True, False))
    assert (within, max(over) <= 0) == ([1, 2, 4], True)
    record = env.search.record()
    assert (record.score, record.queries, record.cost, env.search.best) == (4, 6, 6, 4)
    assert record.optimum == (4 if task[1] else None)


def test_a_limit_that_nothing_meets_leaves_the_nearest_miss(task):
    record = search(task[0], "random", workers=0, env_kwargs=task[1] | {"limit": "size<1"})
    miss = record.history["choices"][record.nearest_miss()]
    assert (record.score, record.values, record.optimum, miss.tolist()) == (None, None, None, [1])
    with pytest.raises(ArgumentError, match="no metric 'seize': its metrics are size"):
        search(task[0], "random", workers=0, env_kwargs=task[1] | {"limit": "seize<1"})


def test_the_record_holds_the_front_and_info_the_vector(task, tmp_path):
    arguments = task[1] | {"objectives": "score,size"}
    search(task[0], "random", queries=3, workers=0, env_kwargs=arguments, out=tmp_path / "run")
    resume(tmp_path / "run", queries=6)
    ((record,),) = load_results(tmp_path / "run").records.values()
    assert record.history["choices"][record.front(), 0].tolist() == [5, 3, 1]
    assert record.about.true_front == ([[-6, 5], [-4, 2], [-2, 1]] if task[1] else None)
    env = gym.make(task[0], **arguments)
    env.reset(seed=0)
    _, reward, _, _, info = env.step([3])
    assert info["objectives"].tolist() == [4, 2]
    assert reward == pytest.approx(3 / 5 * 7 / 8 if task[1] else 4 - math.log(3))
    assert env.step([2])[1] <= env.step([0])[1]


@pytest.mark.parametrize(
    "text", ["size", "size=3", "<=3", "size<=x", "1<size<3", "size<nan", "a<1,"]
)
def test_a_wrong_limit_is_refused(text):
    with pytest.raises(ArgumentError, match="each limit must be"):
        Goal.parse(text)


@given(st.sampled_from(["<", "<=", ">", ">="]), st.floats(allow_nan=False, allow_infinity=False))
def test_a_limit_reads_back_from_the_protocol(relation, bound):
    goal = Goal.parse(f" val/size mb {relation} {bound} ")
    assert Goal.parse(**goal.protocol) == goal
    assert goal.feasible(np.array([[bound], [math.nan]])).tolist() == ["=" in relation, False]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=20))
def test_the_front_is_what_nothing_dominates(points):
    beaten = {p for p, q in itertools.permutations(set(points), 2) if all(np.less_equal(q, p))}
    front = [points[k] for k in non_dominated(np.array(points, float))]
    assert front == sorted(set(points) - beaten)


def curve(x, epoch):
    return x + epoch / 10 + 5 * (x == 0 and epoch == 1)


def epochs(x):
    try:
        for epoch in range(1, 5):
            if [str(x), str(epoch)] == os.environ.get("KILL_AT", "").split():
                raise KeyboardInterrupt
            objectives.log("epoch", x, epoch)
            yield {"score": curve(x, epoch), "test": epoch, "cost": 2}
    finally:
        objectives.log("closed", x)


learning = Objective({"x": range(3)}, epochs, epochs=4)


def computed(event="epoch"):
    return [call[1] for call in objectives.calls() if call[0] == event]


@pytest.mark.parametrize("live", [False, True])
def test_carrying_on_costs_what_it_adds_and_the_highest_fidelity_wins(live, tmp_path):
    rows = [[x, e, curve(x, e), e, 2 * e] for x in range(3) for e in range(1, 5)]
    table = samples.write_csv(tmp_path / "t.csv", [["x", "e", "score", "test", "cost"], *rows])
    roles = {"data": table, "fidelity": "e", "test": "test", "cost": "cost"}
    env = wrap_search(
        gym.make(learning.spec) if live else gym.make("NASTable-v0", **roles), cost=14
    )
    env.reset(seed=0)
    steps = [env.step(action)[4] for action in ([0, 0], [1, 1], [1, 2], [1, 0], [1, 1], [2, 0])]
    assert [info["cost"] for info in steps] == [2, 4, 2, 0, 0, 2]
    assert [info["cached"] for info in steps] == [0, 0, 0, 1, 1, 0]
    assert [info["score"] for info in steps] == pytest.approx([5.1, 1.2, 1.3, 1.1, 1.2, 2.1])
    record = env.search.record()
    assert (record.values, record.fidelity, record.test, record.queries) == ({"x": 1}, 3, 3, 4)
    assert env.step([2, 2])[3]
    assert not live or computed() == ["0-1", "1-1", "1-2", "1-3", "2-1", "2-2", "2-3"]
    assert not live or sorted(computed("closed")) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("agent", "reduction", "workers"),
    [("evolution", "bandit", 2), ("reinforce", "editor", 0), ("ppo", "bandit", 0)],
)
def test_an_agent_that_knows_nothing_of_fidelity_trains_in_full(agent, reduction, workers):
    record = search(
        learning, agent, queries=3, workers=workers, env_kwargs={"reduction": reduction}
    )
    assert (record.history["choices"][:, -1].tolist(), record.cost) == ([3] * 3, 24)
    assert len(computed()) == len(set(computed())) == 12


def test_an_interruption_loses_no_reported_epoch(tmp_path, monkeypatch):
    monkeypatch.setenv("KILL_AT", "1 3")
    start = [{"x": 0}, {"x": 1}]
    with pytest.raises(KeyboardInterrupt):
        search(learning, "random", start=start, queries=3, workers=0, out=tmp_path / "run")
    frame = load_results(tmp_path / "run").to_frame()
    assert frame[["x", "fidelity", "cost"]].to_numpy().tolist() == [
        [0, 4, 8],
        [1, 1, 10],
        [1, 2, 12],
    ]
    monkeypatch.delenv("KILL_AT")
    ((record,),) = resume(tmp_path / "run").records.values()
    assert (record.cost, record.score, computed().count("0-1")) == (24, 2.4, 1)
    assert record.trials[2]["curve"] == pytest.approx([1.1, 1.2, 1.3, 1.4])
