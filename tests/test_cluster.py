"""Trials and seeds on a real Ray cluster."""

import json
import os
import pickle
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import objectives
from conftest import nas_gym_process, wait_until
from nas_benchmarks import compare, load_results, search

# This module has left the disk by the time that any trial runs.
SAVING = """
from nas_gym import Float, Objective

def train(rate, trial):
    assert "saved" not in trial.folder.parts  # It is on the node's own disk.
    state = {"score": rate}
    try:
        for _ in trial.epochs(state):
            state["score"] += 1
            trial.report(state["score"])
    finally:
        (trial.folder / "weights").write_text(str(state["score"]))

task = Objective({"rate": Float(0, 1)}, train, epochs=4)
"""
MINE = """
import os, time, ray, nas_gym
os.remove(__file__)

def score(x):
    node = ray.get_runtime_context().get_node_id()
    with open({log!r}, "a") as file:
        file.write(f"start {{x}} {{node}} {{len(ray.get_gpu_ids())}}\\n")
    # Trials on the doomed node never end, and the others wait until it has one.
    while {doomed!r} and (node == {doomed!r} or {doomed!r} not in open({log!r}).read()):
        time.sleep(0.1)
    return x

task = nas_gym.Objective({{"x": range(40)}}, score)
"""


def on_ray(line, folder=None):
    with nas_gym_process(f"{line} --json", cwd=folder, stdout=subprocess.PIPE) as driver:
        printed = driver.stdout.read()
        assert driver.wait() == 0
    return json.loads(printed)["agents"]


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on 127.0.0.1.
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    command = [sys.executable, Path(__file__).with_name("two_nodes.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        line = next(line for line in process.stdout if line.startswith("address"))
        yield process, *line.split()[1:]


def test_a_cluster_runs_studies_and_trials_and_survives_a_lost_node(cluster, calls, data, tmp_path):
    """One test, since a cluster is slow to start."""
    process, address, second_node = cluster
    assert address.startswith("127.0.0.1:")
    line = f"compare NB101Bandit-v0 --set data={data} --agents evolution --seeds 6 --queries 150"
    here = compare("NB101Bandit-v0", ["evolution"], seeds=6, queries=150, env_kwargs={"data": data})
    there = on_ray(f"{line} --ray {address}")["evolution"]
    assert there["choices"] == [record.choices for record in here.records["evolution"]]

    (tmp_path / "mine.py").write_text(MINE.format(log=str(calls), doomed=""))
    on_ray(f"search mine:task --agent random --queries 2 --ray {address} --gpus 1", tmp_path)
    assert {call[2:] for call in objectives.calls()} == {(second_node, "1")}

    (tmp_path / "saving.py").write_text(SAVING)
    # One trial runs at a time, and the first is taken up after the second.
    steps = [{"rate": rate, "fidelity": epochs} for rate, epochs in [(1, 1), (0, 1), (1, 4)]]
    starts = " ".join(f"--start '{json.dumps(step)}'" for step in steps)
    line = f"compare saving:task --agents asha --seeds 1 --proposals 3 {starts} --out saved"
    found = on_ray(f"{line} --ray {address}", tmp_path)["asha"]
    folder = Path(found["folder"][0])
    assert folder.is_relative_to(tmp_path / "saved")
    assert (folder / "weights").read_text() == f"{found['score'][0]}" == "5.0"
    ((record,),) = load_results(tmp_path / "saved").records.values()
    assert record.recomputed == 0
    stopped = Path(record.to_frame()["trial_folder"][1])
    assert (stopped / "weights").read_text() == "1.0"  # What a stopped trial saves comes back too.

    calls.unlink()
    (tmp_path / "mine.py").write_text(MINE.format(log=str(calls), doomed=second_node))
    line = f"search mine:task --agent random --queries 8 --ray {address} --out run"
    with nas_gym_process(line, cwd=tmp_path) as driver:
        wait_until(lambda: any(call[2] == second_node for call in objectives.calls()))
        print(file=process.stdin, flush=True)
        assert driver.wait() == 0
    frame = load_results(tmp_path / "run").to_frame()
    assert (len(frame), frame["valid"].all()) == (8, True)
    assert len(objectives.calls()) == 9  # The trial on the lost node ran again.


def test_what_is_sent_to_a_node_needs_none_of_this_disk(arguments, tmp_path, monkeypatch):
    from nas_benchmarks.study.environments import environment
    from nas_benchmarks.workers.cluster import _pack
    from nas_gym.outcome import Trial

    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path / "home"))
    cell, text = (
        environment(env_id, arguments(env_id)).kwargs["task"]
        for env_id in ("NB101Bandit-v0", "TextClsWideDeep-v0")
    )
    trial = Trial([0] * 21, seed=0)
    sent, expected = _pack((cell, text.attempt)), text.attempt(trial)
    shutil.rmtree(os.environ["NAS_GYM_HOME"])
    arrived, attempt = pickle.loads(sent)
    assert (attempt(trial).score, attempt(trial).model) == (expected.score, expected.model)
    assert search("NB101Bandit-v0", "bayes", queries=9, env_kwargs={"task": arrived}).test > 0


@pytest.mark.parametrize(("gpus", "room"), [(0, 8), (0.6, 2), (0.4, 4), (1, 2), (2, 1), (3, 0)])
def test_fractions_of_different_gpus_do_not_add_up(gpus, room):
    from nas_benchmarks.workers.cluster import room_on

    assert room_on({"CPU": 8.0, "GPU": 2.0}, 1, gpus) == room


def test_a_dead_address_is_refused_at_once(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        shown = cli(f"compare CountSeq-v0 --agents random --ray {address}", status=1)
    assert f"cannot reach a Ray cluster at {address}" in shown.err
