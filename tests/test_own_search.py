"""An objective's `trial`, building on past runs, and what a search says as it goes."""

import shutil
import subprocess
import threading
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from nas_agents import make_agent
from nas_benchmarks import compare, load_results, resume, search, suite, train
from nas_benchmarks.reporting import curves, trials
from nas_gym import ArgumentError, Float, Int, NASGymWarning, Objective
from nas_gym.outcome import Attempt, Outcome, Trial

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def saving(rate, trial):
    (trial.folder / "weights").write_text(f"{rate} {trial.seed}")
    return -abs(rate - 0.1)


def narrow(high=0.01, function=saving, **arguments):
    return Objective({"rate": Float(1e-4, high, log=True)}, function, **arguments)


def only(results):
    ((record,),) = results.records.values()
    return record


def weights_of(record):
    return f"{record.values['rate']} {record.trial_seed}"


@pytest.mark.parametrize("workers", [0, 2])
def test_the_winners_folder_survives_a_move(workers):
    record = search(narrow(), "random", queries=6, workers=workers, out="a")
    assert record.folder.is_relative_to(Path("a").absolute())
    assert len(list(Path("a").rglob("weights"))) == 6
    shutil.move("a", "b")
    for moved in only(load_results("b")), only(resume("b", task=narrow(), queries=7, workers=0)):
        assert moved.folder.is_relative_to(Path("b").absolute())
        assert (moved.folder / "weights").read_text() == weights_of(moved)


def test_a_killed_trial_finds_its_files_and_only_winners_are_kept_on_request():
    found = []

    def function(rate, trial):
        found.append(len(list(trial.folder.iterdir())))
        score = saving(rate, trial)
        if len(found) == 3:
            raise KeyboardInterrupt
        return score

    options = {"queries": 5, "workers": 0, "out": "run", "keep_folders": "winners"}
    with pytest.raises(KeyboardInterrupt):
        search(narrow(function=function), "random", **options)
    assert len(list(Path("run").rglob("weights"))) == 2
    record = search(narrow(function=function), "random", **options)
    assert found == [0, 0, 0, 1, 0, 0]
    assert [path.parent.absolute() for path in Path("run").rglob("weights")] == [record.folder]


def test_without_out_the_place_of_the_folders_is_said(caplog):
    results = compare(narrow(), ["random", "evolution"], seeds=2, queries=2, workers=0)
    folders = {record.folder for records in results.records.values() for record in records}
    assert len(folders) == 4
    (said,) = caplog.messages
    assert all(str(folder.parents[2]) in said for folder in folders)


def test_files_travel_with_a_trial_to_a_machine_that_lacks_its_folder():
    def trainer(trial):
        folder = Path(trial.folder)
        (folder / "new").write_bytes((folder / "old").read_bytes() * 2)
        (folder / "old").unlink()
        return Outcome(1.0)

    trial = Trial([0], 0, folder="/nowhere/a/b", files={"old": b"x", "kept": b"y"})
    outcome = Attempt(trainer)(trial)
    assert outcome.files == {"old": None, "new": b"xx"}
    assert outcome.details["trial_folder"] == trial.folder


@pytest.mark.parametrize("obeys", [True, False])
def test_a_callback_trains_only_what_is_counted(obeys):
    trained, ended = [], []

    def function(rate, trial):
        for epoch in range(1, 10):
            trained.append(epoch)
            if not trial.report(1 - (1 - rate) ** epoch) and obeys:
                break
        ended.append(epoch)

    threads = threading.active_count()
    record = search(narrow(0.3, function, epochs=9), "asha", proposals=60, workers=0)
    started, full = trained.count(1), sum(record.history["choices"][:, -1] == 8)
    assert ended.count(9) == full > 1
    paid_for = record.cost + record.recomputed
    if obeys:
        assert (len(trained), len(ended)) == (paid_for, started)
    else:  # It is ended at its next report.
        assert len(trained) == paid_for + started - full
    assert threading.active_count() <= threads


def test_what_follows_the_last_epoch_runs_and_can_fail_the_trial():
    def function(width):
        yield from range(3)
        if width == 2:
            raise OSError("the disk is full")

    record = search(Objective({"width": [1, 2]}, function, epochs=3), "random", workers=0)
    assert sorted(notes["fault"][:7] for notes in record.trials.values()) == ["", "OSError"]


def test_a_trials_seed_follows_from_its_values_and_the_searchs_seed():
    def seed_of(choices, seed=0):
        task = Objective(choices, lambda seed, **_: seed)
        start = [{"width": 64, "rate": 0.5}]
        record = search(task, "random", queries=1, start=start, seed=seed, workers=0)
        assert record.trial_seed == record.score
        return record.score

    usual = {"width": [32, 64], "rate": [0.5]}
    assert (
        seed_of(usual) == seed_of({"rate": Float(0, 1), "width": Int(8, 99)}) != seed_of(usual, 1)
    )


def test_a_choice_or_a_parameter_of_ones_own_may_be_called_trial():
    as_choice = Objective({"trial": [3]}, lambda trial: trial)
    with_value = Objective({"x": [3]}, lambda x, trial=2: x * trial)
    assert [search(t, "random", workers=0).score for t in (as_choice, with_value)] == [3, 6]


def test_a_seed_that_has_a_value_keeps_it():
    def given(function):
        return search(Objective({"x": [1]}, function), "random", workers=0)

    assert given(lambda x, seed=7: seed).score == 7
    assert given(partial(lambda x, seed: seed, seed=0)).score == 0
    record = given(lambda x, seed=None: seed)
    assert record.score == record.trial_seed


def test_a_value_that_cannot_be_kept_is_warned_of_once():
    task = Objective({"x": range(3)}, lambda x: {"score": x, "model": object(), "note": "kept"})
    with pytest.warns(NASGymWarning, match="model cannot be kept") as caught:
        search(task, "random", workers=0)
    assert len(caught) == 1


@pytest.mark.parametrize("agent", ["bayes", "meta-rl", "ppo"])
def test_a_past_trial_wins_with_its_own_values_and_folder(agent, caplog):
    old = search(narrow(0.09), "random", queries=20, workers=0, out="old")
    rates = old.to_frame()["rate"]
    wider = Objective({"rate": Float(1e-3, 1e9)}, saving)
    new = search(wider, agent, queries=2, workers=0, past=["old"], out="new")
    assert f"{sum(rates < 1e-3)} of 20 trials are left out" in caplog.text
    assert new.protocol["past"] == {"runs": ["old"], "trials": sum(rates >= 1e-3)}
    assert (new.queries, new.cost, len(list(Path("new").rglob("weights")))) == (2, 2, 3)
    weights = (old.folder / "weights").read_text()
    shutil.rmtree("old")
    assert (new.folder / "weights").read_text() == weights
    shutil.move("new", "moved")
    resumed = only(resume("moved", task=wider, queries=3))
    assert (resumed.folder / "weights").read_text() == weights
    for record in new, resumed:
        assert (record.values, record.score) == (old.values, old.score)
        frame = record.to_frame()
        np.testing.assert_array_equal(frame["score"], -abs(frame["rate"] - 0.1))


def test_the_agent_learns_from_the_past():
    bowl = Objective({"x": Float(0, 1), "y": Float(0, 1)}, lambda x, y: -np.hypot(x - 0.8, y - 0.3))
    search(bowl, "random", queries=40, workers=0, out="old")
    record = search(bowl, "bayes", queries=3, workers=0, past="old")
    assert np.median(record.history["score"][-3:]) > -0.1
    assert curves.grid_for({"bayes": [record]}, "queries")[0] == 1
    assert "past" in [row[0] for row in trials.best_ten(record).rows]


def test_a_past_that_does_not_fit_is_refused_or_left_out(caplog):
    choices = {"kind": ["a", "b"], "width": Int(1, 4)}
    search(Objective(choices, lambda kind, width: width or 0), "random", workers=0, out="old")
    for task, message in [
        (narrow(), "past has the choices kind, width"),
        (Objective(choices, lambda **_: 0, minimise=True), "only one minimises"),
        (Objective(choices, lambda **_: iter([0]), epochs=1), "only one has epochs"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            search(task, "random", past=["old"])
    stepped = choices | {"width": Int(2, 8, step=2)}
    task = Objective(stepped, lambda kind, width: width or 0, conditions={"width": {"kind": ["a"]}})
    frame = search(task, "random", queries=1, workers=0, past=["old"]).to_frame()
    assert sorted(frame["width"][frame["proposals"] <= 0]) == [2, 4]
    assert "2 have a width, which is now inactive" in caplog.text
    search("NBGraph-v0", "random", queries=3, out="cora")
    with pytest.raises(ArgumentError, match="another benchmark"):
        search("NBGraph-v0", "random", env_kwargs={"dataset": "cs"}, past=["cora"])
    with pytest.raises(ArgumentError, match="no benchmark called"):
        suite([("NBGraph-v0", {"dataset": "cora,cs"})], ["random"], past=["cora"])


def test_a_refused_resume_shows_what_changed_and_points_to_past():
    def task(high):
        return Objective({"same": [1, 2], "rate": Float(0, high)}, lambda same, rate: rate)

    search(task(1), "random", queries=2, workers=0, out="run")
    with pytest.raises(ArgumentError, match=r"from rate=Float\(0.0, 1.0\) to rate=.*--past"):
        resume("run", task=task(2))


def test_a_conditional_searchs_own_trials_can_be_its_prior():
    choices = {"optimizer": ["sgd", "adam"], "rate": Float(0, 1), "momentum": Float(0, 0.99)}
    conditions = {"momentum": {"optimizer": ["sgd"]}}
    task = Objective(
        choices, lambda rate, momentum, **_: rate + (momentum or 0), conditions=conditions
    )
    old = search(task, "random", queries=20, workers=0)
    old.to_frame()[[*choices, "score"]].assign(task="a").to_csv("past.csv", index=False)
    table = {"data": "past.csv", "dataset_column": "task", "match": "nearest"}
    train("NASTable-v0", "bayes", env_kwargs=table, out="prior")
    new = search(task, make_agent("portfolio", trained="prior"), queries=1, workers=0)
    assert new.values == old.values


def test_the_same_call_again_carries_on_and_another_is_refused():
    calls = []
    task = narrow(function=lambda rate: calls.append(rate) or rate)
    first = search(task, "bayes", queries=3, workers=0, out="run")
    assert search(task, "bayes", queries=3, workers=0, out="run").score == first.score
    assert search(task, "bayes", queries=5, workers=0, out="run").queries == len(calls) == 5
    for other, options, message in [
        (task, {"queries": 5, "seed": 1}, "differs in its seeds"),
        (task, {"queries": 4}, "larger budget"),
        (task, {"cost": 9}, "differs in its budget"),
        (narrow(), {"queries": 5}, "the objective has changed"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            search(other, "bayes", workers=0, out="run", **options)


def test_after_ctrl_c_without_out_the_finished_trials_are_kept(caplog):
    calls = []

    def function(rate):
        calls.append(rate)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return rate

    with pytest.raises(KeyboardInterrupt) as caught:
        search(narrow(function=function), "random", workers=0)
    assert list(caught.value.results.to_frame()["rate"]) == calls[:3]
    (folder,) = Path().glob("nas-gym-*")
    assert folder.name in caplog.messages[-1]
    with pytest.raises(ArgumentError, match="the objective has changed"):
        search(narrow(), "random", past=[folder])
    built_on = search(narrow(function=function), "random", queries=1, workers=0, past=[folder])
    assert built_on.protocol["past"]["trials"] == 3


def test_a_failure_shows_at_once_with_the_commands_own_message(caplog, capsys):
    said_by_then = []
    said = caplog.records  # Through the fixture, the fingerprint would read all of pytest.

    def function(x):
        said_by_then.append(len(said))
        command = ["sh", "-c", f"echo no $0 file >&2; exit {x % 2}", "such"]
        return subprocess.run(command, capture_output=True, check=True).returncode

    task, start = Objective({"x": range(4)}, function), [{"x": x} for x in range(4)]
    search(task, "random", queries=4, start=start, workers=0, progress=True)
    assert said_by_then == [0, 0, 1, 1]
    assert f"ends: no such file ({__file__}, line" in caplog.messages[0]
    assert "4 trials, 2 failed, best 0" in capsys.readouterr().err
    search(task, "random", queries=4, start=start, workers=0, verbose=True)
    assert capsys.readouterr().err.splitlines()[2] == "Trial 3 with x=2 scored 0"


def test_results_show_in_a_notebook():
    results = compare(Objective({"tag": ["<b>"]}, lambda tag: 1), ["random"], seeds=1, workers=0)
    for shown in results._repr_html_(), only(results)._repr_html_():
        assert "&lt;b&gt;" in shown
    assert only(results).draw()._repr_png_().startswith(b"\x89PNG")
    assert only(results).to_frame().equals(results.to_frame())


def test_asha_waits_for_min_epochs_and_a_better_epoch_is_pointed_out(caplog):
    task = narrow(function=lambda rate: (-abs(k - 6) - rate for k in range(1, 28)), epochs=27)
    record = search(task, make_agent("asha", min_epochs=3), cost=200, workers=0)
    assert set(Counter(record.to_frame()["fidelity"])) == {3, 12, 27}
    assert "at epoch 6, which beats the winner's" in caplog.text


def test_steps():
    assert list(Int(32, 130, step=32)) == [32, 64, 96, 128]
    assert list(Float(0, 0.3, step=0.1)) == [0, 0.1, 0.2, 0.3]
    assert repr(Int(2, 8, step=2)) == "Int(2, 8, step=2)"
    for arguments, message in [({"step": 1, "log": True}, "not both"), ({"step": 1e-9}, "over")]:
        with pytest.raises(ArgumentError, match=message):
            Float(1, 2, **arguments)


@pytest.mark.parametrize(
    "value",
    [
        Float(0, 1),
        {"stem": [(3, Int(8, 64))]},
        partial(round, ndigits=Int(1, 3)),
        SimpleNamespace(decay=Float(0, 1)),
    ],
)
def test_a_range_inside_a_value_is_refused(value):
    with pytest.raises(ArgumentError, match=r"'part' has a range inside a value.*conditions"):
        Objective({"part": ["plain", value]}, lambda part: 0)


def test_a_choice_is_active_if_any_alternative_holds():
    choices = {"a": [0, 1], "b": [0, 1], "c": [0, 1], "heads": [2]}
    conditions = {"heads": [{"a": [1], "c": [1]}, {"b": [1]}]}
    task = Objective(choices, lambda heads, **_: heads or 0, conditions=conditions)
    search(task, "random", workers=0, out="run")
    frame = load_results("run").to_frame()
    assert (
        list(frame["score"] > 0) == list(frame["heads"] == 2) == list(frame.eval("a & c | b") > 0)
    )


def test_cost_and_time_can_be_limits_and_objectives(data):
    task = Objective({"x": range(9)}, lambda x: {"score": x, "cost": x / 2})
    goal = {"limit": "cost<=2,wall_time<=60", "objectives": "score,cost"}
    record = search(task, "random", env_kwargs=goal, workers=0)
    assert (record.score, len(record.front())) == (4, 5)
    env = gym.make("NB101Bandit-v0", data=data, limit="cost<=1e9")
    env.reset(seed=0)
    infos = [env.step(env.action_space.sample())[-1] for _ in range(3000)]
    assert [info["metrics"][0] for info in infos] == [info["cost"] for info in infos]
    assert any(info["cost"] for info in infos)
