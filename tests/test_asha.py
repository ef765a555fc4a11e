"""asha: its rungs, its plan for the budget, and plateaus."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from nas_agents.asha import ASHA
from nas_agents.stopping.plateaus import Plateaus
from nas_agents.stopping.rungs import Climber, Rung, rung_indices
from nas_benchmarks import compare, resume, search
from nas_gym import ArgumentError, Objective
from nas_gym.goals import Goal
from nas_gym.wrappers import wrap_search


def records(agent, arguments, seeds, **options):
    results = compare("NASTable-v0", {"it": agent}, seeds=seeds, env_kwargs=arguments, **options)
    return results.records["it"]


def regret(found):
    return np.mean([record.regret for record in found])


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (range(1, 28), [1, 3, 9, 27]),
        (range(51), [1, 3, 9, 27, 50]),
        (range(1, 11), [1, 3, 10]),
        (range(1, 201), [3, 7, 22, 67, 200]),
        ([4, 12, 36, 108], [4, 12, 36, 108]),
        ([0.1, 0.5, 1], [0.1, 0.5, 1]),
        ([0, 5], [5]),
    ],
)
def test_the_rungs_of_asha(levels, expected):
    assert [levels[k] for k in rung_indices(levels, 3, 5)] == expected


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    rng = np.random.default_rng(0)
    a, b, epoch = np.array(list(itertools.product(range(30), range(30), range(1, 10)))).T
    final = 1 - np.hypot(a - 22, b - 6) / 40
    score = final * epoch / (1 + epoch) + rng.normal(0, 0.02, len(a)) / epoch
    frame = pd.DataFrame({"a": a, "b": b, "epoch": epoch, "score": score})
    frame.loc[(a < 4) & (epoch > 1), "score"] = np.nan
    frame.to_csv(path := tmp_path_factory.mktemp("models") / "curves.csv", index=False)
    return {"data": path, "fidelity": "epoch"}


@pytest.mark.parametrize(
    ("proposals", "workers", "seeds"), [("random", None, 20), ("random", 4, 10), ("bayes", 4, 2)]
)
def test_asha_beats_random_search_of_the_same_cost(curves, proposals, workers, seeds):
    found = records(ASHA(proposals=proposals), curves, seeds, cost=180, simulate=workers)
    assert {record.fidelity for record in found} == {9}
    share = 0.75 if proposals == "random" else 0.25
    assert regret(found) < share * regret(records("random", curves, 100, cost=180))


epochs_run = []


def learning(x):
    for epoch in range(1, 10):
        epochs_run.append((x, epoch))
        yield math.nan if x == 0 else x * epoch


live = Objective({"x": range(200)}, learning, epochs=9)


def test_asha_computes_few_epochs_again_and_resumes_under_a_larger_budget(tmp_path):
    epochs_run.clear()
    whole = search(live, ASHA(), cost=120, workers=0)
    assert len(set(epochs_run)) == whole.cost
    assert len(epochs_run) - whole.cost == whole.recomputed < whole.cost / 8
    assert set(dict(epochs_run).values()) == {1, 4, 9}
    short = search(live, ASHA(), cost=60, workers=0, out=tmp_path)
    ((resumed,),) = resume(tmp_path, cost=120).records.values()
    assert 120 <= resumed.cost < 129
    first = resumed.history["choices"][: short.queries]
    np.testing.assert_array_equal(first, short.history["choices"])


def test_asha_carries_on_stopped_trials_once_nothing_new_is_left_but_no_failed_one():
    epochs_run.clear()
    record = search(
        Objective({"x": range(6)}, learning, epochs=9), ASHA(), cost=99, workers=0, patience=50
    )
    assert dict(epochs_run) == {0: 1} | dict.fromkeys(range(1, 6), 9)
    assert record.score == 45


def test_asha_refuses_a_task_with_no_curves():
    with pytest.raises(ArgumentError, match="needs learning curves"):
        search("CountSeq-v0", ASHA(), queries=5)


def test_a_rung_passes_its_best_share_and_breaks_ties_at_random():
    def passing(losses, least):
        rung = Rung(Goal(), np.random.default_rng(0))
        for loss in losses:
            rung.add(climber := Climber(np.zeros(1)), np.array([loss]))
            yield climber in rung.best(1 / 3, least)

    assert list(passing([0.1, 0.3, 0.2], least=1)) == [True, False, False]
    assert list(passing([0.3, 0.2, 0.1], least=0)) == [False, False, True]
    assert np.mean(list(passing([0.5] * 400, least=1))) == pytest.approx(1 / 3, abs=0.07)


@pytest.mark.parametrize("workers", [None, 4])
@pytest.mark.parametrize("budget", [{"cost": 33}, {"cost": 47}, {"cost": 90}, {"queries": 14}])
def test_the_leader_of_the_highest_rung_is_finished_within_the_budget(tmp_path, budget, workers):
    """Wide networks are better, and cost three times as much."""
    width, epoch = np.array(list(itertools.product(range(100), range(1, 17)))).T
    columns = {"score": width + epoch / 100, "seconds": epoch * (0.5 + width / 100)}
    pd.DataFrame({"width": width, "epoch": epoch} | columns).to_csv(tmp_path / "t.csv", index=False)
    table = {"data": tmp_path / "t.csv", "fidelity": "epoch", "cost": "seconds"}
    ((axis, most),) = budget.items()
    for record in records(ASHA(), table, 6, simulate=workers, **budget):
        in_time = record.history["choices"][record.history[axis] <= most]
        assert in_time[:, 1].max() == 15
        if not workers and most > 33:
            carried_on = in_time[in_time[:, 1] > 0]
            assert record.values["width"] == carried_on[:, 0].max()


def test_a_finalist_is_finished_though_its_epochs_cost_more_than_expected(tmp_path):
    width, epoch = np.array(list(itertools.product(range(100), range(1, 10)))).T
    seconds = np.random.default_rng(0).lognormal(0, 0.3, (100, 9)).cumsum(1).ravel()
    columns = {"score": width + epoch / 100, "seconds": seconds}
    pd.DataFrame({"width": width, "epoch": epoch} | columns).to_csv(tmp_path / "t.csv", index=False)
    table = {"data": tmp_path / "t.csv", "fidelity": "epoch", "cost": "seconds"}
    assert {record.fidelity for record in records(ASHA(), table, 30, cost=20)} == {9}


def test_a_budget_of_one_training_gives_a_finished_trial():
    assert search(live, ASHA(), cost=9, workers=0).fidelity == 9


def test_a_plateau_stalls_its_trials_but_not_its_witness():
    plateaus = Plateaus()
    witness, second, third, other = (Climber(np.zeros(1)) for _ in range(4))
    assert plateaus.note(witness, 0, 0.6931) == plateaus.note(second, 0, 0.69311) == []
    assert plateaus.note(witness, 1, 0.6931) == plateaus.note(other, 0, 0.7) == []
    assert plateaus.note(third, 0, 0.6931) == [second, third]
    assert plateaus.note(third, 1, 0.5) == []
    assert [each.is_stalled for each in (witness, second, third)] == [False, True, False]


@pytest.mark.parametrize("proposals", ["random", "bayes"])
def test_networks_that_collapse_at_once_do_not_crowd_out_slow_starters(tmp_path, proposals):
    decay, epoch = np.array(list(itertools.product(range(300), range(1, 17)))).T
    learning = 0.75 - epoch * (0.03 - abs(decay - 40) / 8000)
    frame = pd.DataFrame({"decay": decay, "epoch": epoch})
    frame["loss"] = np.where(decay >= 120, math.log(2), learning)
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = {"data": tmp_path / "t.csv", "fidelity": "epoch", "score": "loss", "minimise": True}
    assert regret(records(ASHA(proposals=proposals), table, 6, cost=160)) < 0.01


def test_slow_starters_are_found_where_every_quick_one_ends_poorly(tmp_path):
    x, epoch = np.array(list(itertools.product(range(1000), range(1, 17)))).T
    speed = x / 1000
    final = 1 - abs(speed - 0.4)
    score = np.where(epoch < 16, speed / 2 + epoch / 40 * (1 - speed), final)
    pd.DataFrame({"x": x, "epoch": epoch, "score": score}).to_csv(tmp_path / "t.csv", index=False)
    found = records("asha", {"data": tmp_path / "t.csv", "fidelity": "epoch"}, 10, cost=20 * 16)
    assert regret(found) < 0.2  # The quickest quarter ends 0.35 or more from the best.


@pytest.fixture
def unequal_curves(tmp_path):
    """The better training converges at epoch 2, the other at 3, and a third runs on to 9."""
    scores = {0: [0.5, 0.9], 1: [0.3, 0.4, 0.5], 2: [0.1] * 9}
    rows = [(x, k, y) for x, curve in scores.items() for k, y in enumerate(curve, 1)]
    pd.DataFrame(rows, columns=["x", "epoch", "score"]).to_csv(tmp_path / "t.csv", index=False)
    return {"data": tmp_path / "t.csv", "fidelity": "epoch", "short_curves": "finished"}


def test_a_converged_training_counts_in_full_whatever_was_asked_of_it(unequal_curves):
    env = wrap_search(gym.make("NASTable-v0", **unequal_curves), queries=9)
    env.reset(seed=0)
    for action in ([0, 1], [1, 6], [2, 8]):
        env.step(action)
    record = env.search.record()
    assert (record.score, record.fidelity, record.cost) == (0.9, 9, 2 + 3 + 9)


def test_a_search_says_that_its_winner_is_unfinished(caplog):
    assert search(live, "asha", cost=3, workers=0).fidelity < 9
    assert "The winner was not trained in full" in caplog.text
