"""A past whose space, epochs or files differ from the search's, and results that are repeated."""

import itertools
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nas_agents import make_agent
from nas_benchmarks import load_results, resume, search
from nas_benchmarks.runs.evaluations import evaluations_in
from nas_gym import ArgumentError, Float, Int, Objective

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def run(task, agent="random", **options):
    return search(task, agent, workers=0, **options)


def rows(record, is_past):
    frame = record.to_frame()
    return frame[(frame["proposals"] <= 0) == is_past]


def only(results):
    ((record,),) = results.records.values()
    return record


def stack(most):
    choices = {"layers": Int(1, most)} | {f"size{k}": [8, 16] for k in range(most)}
    conditions = {f"size{k}": {"layers": Int(k + 1, most)} for k in range(most)}
    return Objective(choices, total, conditions=conditions)


def total(**values):
    return sum(value or 0 for value in values.values())


@pytest.mark.parametrize(("before", "after", "kept"), [(2, 4, 6), (3, 2, 6)])
def test_a_choice_that_one_space_lacks_needs_nothing_where_it_is_inactive(before, after, kept):
    run(stack(before), out="old")
    frame = rows(run(stack(after), "bayes", queries=1, past=["old"]), is_past=True)
    assert len(frame) == kept
    assert frame["score"].equals(frame[list(stack(after).choices)].astype(float).sum(axis=1))


def shifted(units, shift=0.123456):
    return units + shift


UNITS = {"units": Int(1, 5)}
NARROW = Objective(UNITS, shifted)
GROWN = Objective(UNITS | {"shift": Float(0, 1)}, shifted)


def test_the_refusal_of_a_new_choice_gives_all_that_is_needed_and_resume_needs_none():
    run(Objective(UNITS, lambda units: units + 0.123456), out="old")
    with pytest.raises(ArgumentError, match=r"past_values=\{'shift': 0.123456\}.*same_scores=True"):
        run(GROWN, past=["old"])
    options = {"past": ["old"], "past_values": {"shift": 0.123456}, "same_scores": True}
    run(GROWN, queries=1, out="new", **options)
    shutil.rmtree("old")
    assert run(GROWN, queries=2, out="new", **options).queries == 2
    frame = only(resume("new", queries=3)).to_frame()
    assert list(frame["shift"] == 0.123456) == [True] * 5 + [False] * 3
    assert frame["score"].equals(frame["units"] + frame["shift"])
    with pytest.raises(ArgumentError, match="differs in its past_values"):
        run(GROWN, queries=3, out="new", **options | {"past_values": {"shift": 0}})


def test_a_run_that_was_killed_at_its_start_has_past_values_and_finds_its_moved_past(cli):
    run(NARROW, out="runs/old")
    command = "search test_past:GROWN --agent random --queries 1 --workers 0 --past runs/old"
    cli(f"""{command} --out runs/new --past-values '{{"shift": 0.123456}}'""")
    with closing(sqlite3.connect("runs/new/run.sqlite")) as database, database:
        for table in ("arms", "records", "outcomes", "evaluations"):
            database.execute(f"DELETE FROM {table}")
    shutil.move("runs", "moved")
    assert list(rows(only(resume("moved/new")), is_past=True)["shift"]) == [0.123456] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"past_values": {"shift": 7}}, "shift=7, which this search's shift lacks"),
        ({"past_values": {"shfit": 0}}, "neither space has"),
        ({"past_values": {"shift": 0, "units": 1}}, "both past and this search have"),
        ({"past_values": [0]}, "values by name"),
        ({"past_values": {"shift": 0}, "past": []}, "needs past"),
    ],
)
def test_wrong_past_values_are_refused(options, message):
    run(NARROW, out="old")
    with pytest.raises(ArgumentError, match=message):
        run(GROWN, **{"past": ["old"]} | options)


def test_past_values_picks_among_the_trials_of_a_choice_that_is_now_fixed():
    run(Objective(UNITS | {"shift": [0.5, 0.123456]}, shifted), out="old")
    with pytest.raises(ArgumentError, match="this search has no shift"):
        run(NARROW, past=["old"])
    record = run(NARROW, past=["old"], past_values={"shift": 0.123456}, proposals=1)
    assert sorted(record.history["score"]) == list(map(shifted, range(1, 6)))


def test_a_new_choice_may_switch_on_an_old_one_and_have_functions_as_values():
    run(NARROW, out="old")
    choices = UNITS | {"kind": [min, max]}
    task = Objective(choices, lambda units, kind: 0, conditions={"units": {"kind": [max]}})
    with pytest.raises(ArgumentError, match="past have no kind"):
        run(task, past=["old"], same_scores=True)
    for value in max, "max":
        record = run(task, past=["old"], past_values={"kind": value}, same_scores=True)
        assert record.values == {"units": 5, "kind": max}


def test_whole_numbers_are_found_as_floats_unless_one_may_be_a_share():
    run(Objective({"features": [1, 2, 4]}, total), out="old")
    record = run(Objective({"features": [1.0, 2.0, 3.5]}, total), past=["old"])
    assert sorted(rows(record, is_past=True)["features"]) == [1, 2]
    for shares in [0.5, 1.0], Float(0, 1):
        task = Objective({"features": shares}, total)
        with pytest.raises(ArgumentError, match=r"features=1 \(now 1.0.*same_scores"):
            run(task, past=["old"])
        assert len(rows(run(task, past=["old"], same_scores=True, queries=1), is_past=True)) == 1


def test_scores_of_another_number_of_repeats_are_refused():
    run(NARROW, out="old")
    with pytest.raises(ArgumentError, match="its repeats is 1, and not 3"):
        run(Objective(UNITS, shifted, repeats=3), past=["old"], same_scores=True)


@pytest.mark.parametrize("agent", ["random", "bayes", "meta-rl"])
def test_a_past_trial_that_failed_or_lacks_a_metric_can_run_again(agent, caplog):
    def before(units):
        return {"score": math.nan if units == 4 else units, "bytes": None if units == 3 else units}

    run(Objective(UNITS, before), out="old")
    task = Objective(UNITS, lambda units: {"score": units, "bytes": units})
    record = run(task, agent, past=["old"], same_scores=True, env_kwargs={"limit": "bytes<=4"})
    assert sorted(rows(record, is_past=False)["units"]) == [3, 4]
    assert record.values == {"units": 4}
    assert "1 failed" in caplog.text
    assert "1 have no bytes" in caplog.text


def curves(epochs, top=40):
    def train(x, trial):
        for epoch in range(1, epochs + 1):
            (trial.folder / "weights").write_text(f"{x} {epoch}")
            yield -abs(x - 17.2) + 100 / epoch  # So a short score looks far better than it is.

    return Objective({"x": Int(1, top)}, train, epochs=epochs)


@pytest.mark.parametrize("agent", ["asha", "meta-rl", "reinforce"])
def test_the_best_of_a_shorter_past_are_trained_in_full(agent):
    run(curves(2), out="old")
    options = {"past": ["old"], "same_scores": True, "out": "new"}
    run(curves(9), agent, queries=1, **options)
    record = run(curves(9), agent, queries=3, **options)
    assert rows(record, is_past=False)[["x", "fidelity"]].values.tolist() == [
        [x, 9] for x in (17, 18, 16)
    ]
    assert (record.folder / "weights").read_text() == "17 9"


@pytest.mark.parametrize("name", ["bayes", "meta-rl", "evolution"])
def test_an_agent_that_trains_in_full_proposes_as_if_it_knew_no_shorter_training(name):
    plain = make_agent(name).start(curves(9))
    told = make_agent(name).start(curves(9))
    for x in range(1, 41):
        told.tell({"x": x, "fidelity": 2}, score=x)
    for _ in range(10):
        proposal = plain.ask()
        assert told.ask() == proposal
        for searcher in plain, told:
            searcher.tell(proposal, score=-proposal.values["x"])


def test_each_run_of_a_chain_pays_only_for_its_own_epochs():
    past = []
    for epochs in (2, 4, 7, 11):
        options = {"past": past, "same_scores": True, "out": f"run{epochs}"}
        record = run(curves(epochs, top=2), queries=2, **options)
        past = [f"run{epochs}"]
    assert record.cost == 2 * (11 - 7)


def test_a_training_has_its_whole_cost_in_a_record_that_charged_the_past_again():
    run(curves(2, top=2), queries=2, out="old")
    record = run(curves(5, top=2), queries=2, past=["old"], same_scores=True)
    as_released = record.like(
        record,
        protocol=record.protocol | {"version": "0.2.0"},
        history=record.history | {"cost": np.array([0, 0, 5.0, 10.0])},
    )
    for each in (record, as_released):
        assert [found.outcome.cost for found in evaluations_in(each)] == [2, 2, 5, 5]


def test_asha_hears_of_a_step_that_the_past_has_paid_for():
    def train(rate):
        for epoch in range(1, 82):
            yield (1 - rate) ** (2 * epoch) + rate / 10

    def task(epochs):
        def first_epochs(rate):
            yield from itertools.islice(train(rate), epochs)

        choices = {"rate": Float(1e-3, 1, log=True)}
        return Objective(choices, first_epochs, minimise=True, epochs=epochs)

    run(task(27), "asha", cost=200, out="old")
    record = run(task(81), "asha", cost=400, past=["old"], same_scores=True)
    assert (record.stop, record.fidelity) == ("budget", 81)


def test_a_past_training_that_ended_by_itself_is_not_trained_again():
    def train(x):
        yield from [x] * 2

    task = Objective({"x": Int(1, 4)}, train, epochs=5)
    run(task, out="old")
    run(task, past=["old"], proposals=5, out="new")
    record = only(resume("new", task=task, proposals=50))
    assert (record.queries, record.score, record.fidelity) == (0, 4, 2)


def test_a_past_winner_never_has_the_weights_of_a_later_epoch():
    run(curves(9, top=20), "asha", start=[{"x": 17, "fidelity": 3}], cost=300, out="old")
    record = run(curves(3, top=20), past=["old"], same_scores=True, queries=1)
    assert (record.folder / "weights").read_text() == "17 3"


def test_asha_ranks_the_past_as_a_whole_and_takes_turns_with_it():
    searcher = make_agent("asha", eta=3).start(curves(9))
    for x in range(1, 10):  # Each is the best so far.
        searcher.tell({"x": x, "fidelity": 1}, score=x)
    searcher.tell({"x": 8, "fidelity": 9}, score=8)
    asked = [searcher.ask().values for _ in range(5)]
    assert [each["fidelity"] for each in asked] == [3, 1, 3, 1, 1]
    assert [asked[0]["x"], asked[2]["x"]] == [9, 7]


def test_asha_with_bayes_is_not_drawn_to_the_architectures_that_trained_longest():
    task = Objective({"x": Float(0, 1)}, lambda x: iter(()), epochs=9)
    searcher = make_agent("asha", proposals="bayes").start(task)

    def tell(x, fidelity):
        searcher.tell({"x": x, "fidelity": fidelity}, score=fidelity - abs(x - 0.8))

    for x in np.linspace(0, 1, 6):
        tell(x, 1)
    for x in 0, 0.05, 0.1, 0.15:
        tell(x, 9)
    asked = [searcher.ask().values for _ in range(4)]
    _, *new = [each["x"] for each in asked if each["fidelity"] == 1]
    assert min(new) > 0.6


def saving(x, trial):
    (trial.folder / "weights").write_text(str(x))
    return {"score": x, "bytes": x}


SAVING = Objective({"x": Int(1, 30)}, saving)


def test_past_trials_that_lost_their_folders_never_win_and_the_best_is_trained_again(caplog):
    run(SAVING, out="old", keep_folders="winners")
    for task, goal, best in [
        (SAVING, {"limit": "bytes<=20"}, 20),
        (Objective({"x": Int(1, 10)}, saving), {}, 10),
        (SAVING, {"objectives": "score,bytes"}, 30),
    ]:
        record = run(task, queries=1, past=["old"], env_kwargs=goal)
        assert record.score == best
        for index in record.winners():
            winner = record.select(np.array([index]))
            assert (winner.folder / "weights").read_text() == str(winner.values["x"])
    shutil.rmtree("old/trials")
    record = run(SAVING, proposals=1, past=["old"])
    assert (record.score, record.folder) == (30, None)
    assert "To train it again" in caplog.text


@pytest.mark.parametrize("moved", ["together", "alone"])
def test_every_past_trial_keeps_its_folder_when_runs_move(moved):
    run(SAVING, out="runs/old")
    run(SAVING, proposals=1, past=["runs/old"], out="runs/new")
    if moved == "together":
        shutil.move("runs", "moved")
        assert run(SAVING, proposals=2, past=["moved/old"], out="moved/new").proposals == 2
    else:
        Path("moved").mkdir()
        shutil.move("runs/new", "moved/new")
    record = run(SAVING, proposals=1, past=["moved/new"], env_kwargs={"limit": "bytes<=20"})
    assert record.queries == 0
    assert (record.folder / "weights").read_text() == "20"


def noisy(x, trial):
    noise = np.random.default_rng(trial.seed).normal()
    (trial.folder / "score").write_text(repr(x + noise))
    return {"score": x + noise, "seconds_each": abs(noise), "cost": 2}


def test_repeats_in_past_runs_are_averaged_and_each_counts_once():
    task = Objective({"x": [0, 100]}, noisy)
    winners = [run(task, seed=seed, out=f"run{seed}") for seed in range(3)]
    run(task, past=["run0", "run1"], proposals=1, out="both")
    run(task, past=["run0", "both", "run2", "run1"], proposals=1, out="all")
    record = only(load_results("all"))
    assert record.score == pytest.approx(np.mean([each.score for each in winners]))
    metric = record.metrics["seconds_each"][record.ranking()[0]]
    assert metric == pytest.approx(np.mean([abs(each.score - 100) for each in winners]))
    best = max(winners, key=lambda each: each.score)
    assert float((record.folder / "score").read_text()) == best.score
    assert (record.trial_seed, record.note_of_winner("past_cost")) == (best.trial_seed, 2)


@pytest.mark.parametrize("name", ["bayes", "evolution", "local", "reinforce", "meta-rl"])
def test_repeats_that_are_told_in_a_row_are_heard_as_their_mean(name):
    once = make_agent(name).start({"x": Int(1, 99), "y": Int(1, 99)})
    often = make_agent(name).start({"x": Int(1, 99), "y": Int(1, 99)})
    for _ in range(10):
        proposal = once.ask()
        assert often.ask() == proposal
        x, y = proposal.values.values()
        once.tell(proposal, x)
        for reward in None, x + y, None, x - y:
            often.tell(proposal, reward)
    assert often.record().score == once.record().score


def test_a_late_repeat_corrects_the_record_and_the_agent():
    searcher = make_agent("bayes").start({"x": Int(0, 100)})
    running = searcher.ask()
    for x in range(5, 100, 10):
        searcher.tell({"x": x}, 9 if x == 15 else -abs(x - 82) / 10)
    assert searcher.record().values == {"x": 15}
    searcher.tell({"x": 15}, -22.4)
    assert searcher.record().values == {"x": 85}
    assert searcher.ask().values["x"] > 70
    assert repr(searcher) == "<Searcher with 10 results, and 2 to come>"
    searcher.tell(running, -5)
    with pytest.raises(ArgumentError, match=r"\{'x': 15\} was told once by its reward"):
        searcher.tell({"x": 15}, score=0)
