"""Parallel trials, their faults, and simulated workers."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

import objectives
from conftest import nas_gym_process, wait_until
from nas_benchmarks import compare, search
from nas_benchmarks.workers.processes import usable_cores
from nas_gym import ArgumentError

pytestmark = pytest.mark.usefixtures("calls")


def test_workers_wait_for_no_batch_and_share_no_architecture():
    record = search(objectives.uneven, "evolution", queries=60, workers=4)
    events = objectives.calls()
    started = [values for event, values, *_ in events if event == "start"]
    assert len(started) == len(set(started)) == record.queries == 60
    assert np.cumsum([1 if event == "start" else -1 for event, *_ in events]).max() == 4
    # While one slow trial ran, more others began than a batch of four would hold.
    places = {call[:2]: place for place, call in enumerate(events)}
    spans = [events[places["start", v] : places["end", v]] for v in started if v.startswith("0")]
    assert max(sum(call[0] == "start" for call in span) for span in spans) > 8


def test_a_study_runs_its_seeds_side_by_side_with_the_same_results():
    one, two = (
        compare(objectives.quick, ["random", "local"], seeds=2, queries=8, workers=workers)
        for workers in (0, 2)
    )
    one.search_seconds = two.search_seconds
    assert one.to_dict() == two.to_dict()


def test_workers_share_out_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    record = search(objectives.threaded, "random", queries=4, workers=usable_cores())
    assert record.score == 1


def test_the_search_goes_on_after_every_kind_of_fault():
    results = compare(objectives.faulty, ["random"], seeds=1, queries=8, workers=2, parallel=2)
    frame = results.to_frame().set_index("how")
    assert sorted(frame.index[frame["valid"]]) == ["fine", "killed_once"]
    for how, reason in {
        "killed": "signal 9, as it does when memory runs out",
        "hangs": "timed out after 3 s",
        "hungry": "out of memory",
        "raises": "ValueError: no such layer",
        "nan": "returned nan",
        "text": "returned 'high'",
    }.items():
        assert reason in frame.loc[how, "fault"]


def test_an_objective_that_always_fails_stops_early_with_its_own_error(cli):
    for options, tried in (("--queries 100 --workers 0", 10), ("--queries 2", 12)):
        shown = cli(f"search objectives:broken --agent random {options}", status=1)
        assert "KeyError: 'weights'" in shown.err.splitlines()[-1]
        assert len(objectives.calls()) == tried


@pytest.mark.parametrize("arguments", [{}, {"reduction": "editor"}], ids=str)
def test_minutes_end_a_search_whose_trial_hangs(arguments):
    record = search(objectives.stubborn, "random", minutes=0.02, env_kwargs=arguments)
    assert (record.stop, record.queries) == ("budget", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker must be able to run Python")
def test_no_worker_outlives_its_parent():
    with nas_gym_process("search objectives:stubborn --agent random --workers 2") as driver:
        wait_until(lambda: len(objectives.calls()) == 2)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(family) >= 4  # From Python 3.14, multiprocessing may add a process of its own.
    wait_until(lambda: all(map(gone, family)))


def test_a_script_needs_no_main_guard():
    script = (
        "import nas_gym, nas_benchmarks\n"
        "task = nas_gym.Objective({'x': [1, 2, 3]}, lambda x: x * x)\n"
        "print(nas_benchmarks.search(task, 'random', queries=3, workers=2).score)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"9.0\n"


def test_one_simulated_worker_is_the_plain_search(data):
    options = {"queries": 150, "env_kwargs": {"data": data, "noise": "run"}}
    plain, simulated = (
        search("NB101Bandit-v0", "evolution", simulate=n, **options) for n in (None, 1)
    )
    np.testing.assert_array_equal(plain.history["score"], simulated.history["score"])
    np.testing.assert_allclose(simulated.history["seconds"], plain.history["cost"])


def test_simulated_workers_finish_cheap_cells_first(data):
    record = search("NB101Bandit-v0", "random", simulate=30, minutes=120, env_kwargs={"data": data})
    costs, clock = np.diff(record.history["cost"], prepend=0), record.history["seconds"]
    np.testing.assert_allclose(clock[:30], np.sort(costs[:30]))
    assert (record.seconds, record.protocol["simulate"]) == (7200, 30)
    assert 30 * (7200 - costs.max()) < record.cost <= 30 * 7200


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("objectives:quick", {"simulate": 3}, "simulate needs a lookup task"),
        ("CountSeq-v0", {"parallel": 3}, "use simulate"),
        ("CountSeq-v0", {"simulate": 3, "env_kwargs": {"reduction": "tree"}}, "ask and tell"),
        ("objectives:quick", {"workers": 10_000}, "workers must be an integer from 0 to 256"),
        ("objectives:hill", {}, "must be a nas_gym.Objective"),
        ("nowhere:task", {}, "No module named 'nowhere'"),
    ],
)
def test_a_wrong_request_is_named(env, options, message):
    with pytest.raises(ArgumentError, match=message):
        search(env, "random", **options)
