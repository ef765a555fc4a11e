"""Run folders: resuming, extending, reading while live, and refusing to lose anything."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
from collections import Counter

import numpy as np
import pytest

import objectives
import samples
from conftest import nas_gym_process, wait_until
from nas_agents import Agent
from nas_benchmarks import compare, load_results, resume, search
from nas_benchmarks.runs import store
from nas_benchmarks.study import schedule
from nas_gym import ArgumentError, DataError, Objective

pytestmark = pytest.mark.usefixtures("calls", "no_report")


def only(results):
    ((record,),) = results.records.values()
    return record


def stored(folder):
    try:
        return only(load_results(folder)).queries
    except DataError:
        return 0


def assert_same(first, second):
    assert (first.stop, first.proposals, first.test) == (second.stop, second.proposals, second.test)
    for column in ("choices", "score", "proposals", "cost"):
        np.testing.assert_array_equal(first.history[column], second.history[column])


def halted(since):
    return sum(event == "halt" for event, *_ in objectives.calls()[since:])


def times_started():
    return Counter(values for event, values, *_ in objectives.calls() if event == "start")


@pytest.mark.parametrize("workers", [1, 3])
def test_a_killed_search_carries_on_and_repeats_no_finished_trial(
    cli, tmp_path, monkeypatch, workers
):
    out, finished = tmp_path / "run", {}
    line = f"search objectives:halting --agent evolution --queries 100 --workers {workers}"
    line += f" --out {out}"
    for how, halt_at in ((signal.SIGKILL, 40), (signal.SIGINT, 60)):
        monkeypatch.setenv("HALT_AT", str(halt_at))
        earlier = len(objectives.calls())
        with nas_gym_process(line) as driver:
            if how == signal.SIGKILL:  # At any moment.
                wait_until(lambda: stored(out) > 10)
            else:
                wait_until(lambda known=earlier: halted(known) == workers)
            driver.send_signal(signal.SIGSTOP)
            assert "in use by another nas-gym process" in cli(f"resume {out}", status=1).err
            driver.send_signal(how)
            driver.send_signal(signal.SIGCONT)
            assert driver.wait() == (-9 if how == signal.SIGKILL else 130)
        frame = load_results(out).to_frame()
        names = (f"{a}-{b}-{kind}" for a, b, kind in frame[["a", "b", "kind"]].to_numpy())
        finished = {name: times_started()[name] for name in names} | finished
        line = f"resume {out}"
    monkeypatch.setenv("HALT_AT", "1000")
    assert json.loads(cli(f"resume {out} --json").out)["agents"]["evolution"]["queries"] == [100]
    assert {name: times_started()[name] for name in finished} == finished
    record = only(load_results(out))
    np.testing.assert_array_equal(record.history["score"][: len(frame)], frame["score"])
    if workers == 1:
        assert_same(record, search(objectives.quick, "evolution", queries=100, workers=0))


@pytest.mark.parametrize(
    ("agent", "reduction"),
    [("bayes", "bandit"), ("evo-nas", "bandit"), ("reinforce", "editor"), ("ppo", "bandit")],
)
def test_an_extended_budget_gives_the_longer_search(tmp_path, agent, reduction):
    options = {"env_kwargs": {"reduction": reduction}, "workers": 0}
    search(objectives.quick, agent, queries=15, out=tmp_path / "run", **options)
    extended = only(resume(tmp_path / "run", queries=45))
    assert list(times_started().values()) == [1] * 45
    assert_same(extended, search(objectives.quick, agent, queries=45, **options))
    with pytest.raises(ArgumentError, match="can only raise"):
        resume(tmp_path / "run", queries=20)


def test_a_lookup_search_is_reported_live_and_resumed(cli, data, tmp_path, monkeypatch):
    options = {"queries": 300, "env_kwargs": {"data": data, "noise": "run"}}
    add = store.Run.add_evaluation

    def add_until_interrupted(run, label, seed, number, drawn, evaluation):
        add(run, label, seed, number, drawn, evaluation)
        if evaluation.queries == 120:
            shown = cli(f"report {tmp_path} --json")
            assert json.loads(shown.out)["agents"]["evolution"]["queries"] == [120]
            assert "have budget left" in shown.err
            raise KeyboardInterrupt

    monkeypatch.setattr(store.Run, "add_evaluation", add_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        search("NB101Bandit-v0", "evolution", out=tmp_path, **options)
    assert_same(only(resume(tmp_path)), search("NB101Bandit-v0", "evolution", **options))


def test_a_study_keeps_its_finished_seeds(tmp_path, monkeypatch):
    batches, search_batch = [], schedule._search_batch

    def counted(arm, seeds, show):
        batches.append((arm.label, seeds[0]))
        if len(batches) == 4:
            raise KeyboardInterrupt
        return search_batch(arm, seeds, show)

    options = {"seeds": 300, "queries": 20}
    whole = compare("CountSeq-v0", ["random", "local"], **options)
    monkeypatch.setattr(schedule, "_search_batch", counted)
    with pytest.raises(KeyboardInterrupt):
        compare("CountSeq-v0", ["random", "local"], out=tmp_path, **options)
    resumed = resume(tmp_path)
    assert batches[3:] == [("local", 150)] * 2
    whole.search_seconds = resumed.search_seconds
    assert resumed.to_dict() == whole.to_dict()


class Unrepeatable(Agent):
    def search(self, env, seed):
        env.action_space.seed(len(objectives.calls()) + 1)
        while True:
            env.step(env.action_space.sample())


def test_an_agent_that_ignores_its_seed_loses_nothing(tmp_path):
    before = search(objectives.quick, Unrepeatable(), queries=10, workers=0, out=tmp_path / "run")
    after = only(resume(tmp_path / "run", queries=20))
    np.testing.assert_array_equal(after.history["score"][:10], before.history["score"])
    assert (after.queries, max(times_started().values())) == (20, 1)


def test_a_task_with_no_name_is_handed_to_resume(tmp_path):
    task = Objective({"x": range(9)}, lambda x: x)
    search(task, "random", queries=2, workers=0, out=tmp_path / "run")
    with pytest.raises(ArgumentError, match=r"task=\.\.\."):
        resume(tmp_path / "run", queries=9)
    with pytest.raises(ArgumentError, match="choices has changed"):
        resume(tmp_path / "run", queries=9, task=Objective({"x": range(10)}, lambda x: x))
    assert only(resume(tmp_path / "run", queries=9, task=task)).score == 8


def test_changed_data_or_settings_are_refused_and_moved_data_is_not(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = samples.results_table()
    samples.write_csv(tmp_path / "table.csv", rows)
    line = "search NASTable-v0 --set data=table.csv --set choices=op,width,rate --agent random"
    cli(f"{line} --queries 3 --out run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert "holds another run" in cli(f"{line} --out run", status=1).err
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    cli("resume ../run --queries 4")
    shutil.copy("../table.csv", "moved.csv")
    samples.write_csv(tmp_path / "table.csv", rows[:-1])
    assert "the data has changed" in cli("resume ../run --queries 9", status=1).err
    changed = cli("resume ../run --set data=moved.csv --set noise=run", status=1)
    assert "noise has changed, from mean to run" in changed.err
    assert stored(tmp_path / "run") == 4
    cli("resume ../run --queries 9 --set data=moved.csv")
    assert stored(tmp_path / "run") == 9


def test_a_full_disk_stops_the_search_and_loses_nothing(cli, tmp_path, monkeypatch):
    """SQLite's page limit stands in for the disk, and deleting the spare file frees some of it."""
    add, unlink = store.Run.add_evaluation, os.unlink

    def add_to_a_small_disk(run, *arguments):
        def freeing(path, **options):
            unlink(path, **options)
            with contextlib.suppress(sqlite3.ProgrammingError):
                run._db.execute("PRAGMA max_page_count = 1000")

        patch.setattr(os, "unlink", freeing)
        run._db.execute("PRAGMA max_page_count = 1")  # No more than it has.
        add(run, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store.Run, "add_evaluation", add_to_a_small_disk)
        line = f"search objectives:quick --agent random --queries 100 --out {tmp_path}/run"
        assert "disk is full" in cli(line, status=1).err
    assert 0 < stored(tmp_path / "run") == len(times_started()) < 100
    assert only(resume(tmp_path / "run")).queries == times_started().total() == 100


def test_a_mistake_leaves_no_run_and_a_strange_file_is_left_alone(cli, tmp_path):
    cli(f"search CountSeq-v0 --agent random --set n=0 --out {tmp_path}/new", status=1)
    assert not (tmp_path / "new").exists()
    assert "holds no run" in cli(f"resume {tmp_path}", status=1).err

    cli(f"search CountSeq-v0 --agent random --queries 2 --out {tmp_path}")
    with contextlib.closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "has format 99" in cli(f"report {tmp_path}", status=1).err
    (tmp_path / "run.sqlite").write_text("my notes " * 99)
    for command in (f"resume {tmp_path}", f"search CountSeq-v0 --agent random --out {tmp_path}"):
        assert "damaged, or not a run" in cli(command, status=1).err
    assert (tmp_path / "run.sqlite").read_text() == "my notes " * 99
