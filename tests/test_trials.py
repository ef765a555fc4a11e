"""A trial computes what its caller would have, and harms no other."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import pluggy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import objectives
from nas_benchmarks import compare, load_results, resume, search
from nas_benchmarks.fingerprints.own_modules import own_modules
from nas_benchmarks.workers.context import _setting
from nas_gym import ArgumentError, Objective, TrialError

pytestmark = pytest.mark.usefixtures("calls", "no_report")

CONFIG = """
import argparse, threading
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, required=True)
flags, SCALE, table, lock = parser.parse_args(), 1, {"bonus": 0}, None

class Options:
    depth = 1

def train(x):
    import late
    return flags.epochs + SCALE + table["bonus"] + Options.depth + late.OFFSET
"""
SCRIPT = """
import multiprocessing, os, sys, threading
import config, late, nas_gym
from nas_benchmarks import search

config.SCALE, config.table["bonus"], config.Options.depth, late.OFFSET = 10, 200, 3000, 40000
config.lock = threading.Lock()

def square(k):
    return k * k

def forking(x):
    if os.fork() == 0:
        sys.exit()
    os.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return config.train(x) + sum(pool.map(square, range(3))) * x / 100

task = nas_gym.Objective({"x": [1, 2, 3]}, forking)
record = search(task, "random", queries=3)
print(*(record.history["score"][record.history["choices"][:, 0].argsort()]))

text = open("config.py").read()
late.OFFSET = bytes(2**25 + 1)  # Too large to send.
with open("config.py", "a") as file:
    file.write("def train(x): return 0")
for _ in range(2):
    try:
        search(task, "random", queries=1)
    except nas_gym.ArgumentError as error:
        print(str(error).partition(" would differ")[0])
    open("config.py", "w").write(text)
"""


def test_a_worker_has_its_callers_arguments_and_settings_and_may_fork(tmp_path):
    for name, text in (("config", CONFIG), ("late", "OFFSET = 0"), ("main", SCRIPT)):
        (tmp_path / f"{name}.py").write_text(text)
    printed = subprocess.check_output([sys.executable, "main.py", "--epochs=5"], cwd=tmp_path)
    scores, edited, too_large = printed.decode().splitlines()
    assert scores == "43215.05 43215.1 43215.15"
    assert "config.train" in edited
    assert too_large == "late.OFFSET"


def test_own_modules_are_told_from_libraries_wherever_they_lie(tmp_path, monkeypatch):
    """One folder has "-packages" in its name, and the other a copy of an installed library."""
    mine, copied = tmp_path / "my-packages", tmp_path / "deps"
    shutil.copytree(Path(pluggy.__file__).parent, copied / "pluggy")
    mine.mkdir()
    (mine / "pluggy.py").write_text("SCALE = 1")
    found = []
    for file in (mine / "pluggy.py", copied / "pluggy/__init__.py"):
        module = ModuleType("pluggy")
        module.__file__ = str(file)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "pluggy", module)
            found.append(module in own_modules())
    assert found == [True, False]


def test_a_thread_count_that_the_user_set_is_never_raised(monkeypatch):
    monkeypatch.setattr("nas_benchmarks.workers.processes.usable_cores", lambda: 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)

    def counts(library):
        return int(os.environ[f"{library}_NUM_THREADS"])

    task = Objective({"library": ["OMP", "MKL", "NUMBA"]}, counts)
    for cpus, right in ((None, [1, 2, 2]), (4, [4, 4, 4])):
        assert sorted(search(task, "random", queries=3, cpus=cpus).history["score"]) == right


SPAWNING = """
import multiprocessing, nas_gym
from nas_benchmarks import search

def square(k):
    return k * k

def spawning(x):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return sum(pool.map(square, range(x)))

search(nas_gym.Objective({"x": [2]}, spawning, time_limit=60), "random", queries=1)
"""


def test_a_pool_that_cannot_find_the_scripts_function_fails_at_once():
    done = subprocess.run([sys.executable, "-c", SPAWNING], capture_output=True, text=True)
    assert "cannot find square, which is defined in your script: move it" in done.stderr


def test_a_trial_gets_its_own_copy_of_a_container():
    def train(sizes, options, x):
        sizes.append(1), options["inner"].append(1)
        return len(sizes) + len(options["inner"])

    task = Objective({"sizes": [[8]], "options": [{"inner": []}], "x": range(4)}, train)
    assert search(task, "random", queries=4, workers=0).history["score"].tolist() == [3] * 4


def test_a_trial_gets_its_own_copy_of_a_model():
    def train(layers, x):
        return layers[0].weight.data.add_(1).item()

    task = Objective({"layers": [[torch.nn.PReLU(init=0.5)]], "x": range(3)}, train)
    assert search(task, "random", queries=3, workers=0).history["score"].tolist() == [1.5] * 3


def test_a_broken_worker_is_replaced_and_the_search_is_not_charged_for_it():
    def train(x):
        if os.environ.get("BROKEN") or x == 3:
            os.environ["BROKEN"] = "1"
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if x == 5:  # Its fault shows only in the next trial.
            os.environ["BROKEN"] = "1"
        return x

    start = [{"x": x} for x in (5, 1, 3, 2, 0)]
    record = search(Objective({"x": range(6)}, train), "random", start=start, queries=5)
    assert record.history["valid"].tolist() == [True, True, False, True, True]
    assert "in train" in record.trials[3]["traceback"]


def test_a_bad_device_costs_the_search_nothing(monkeypatch):
    def train(x):
        if os.environ["CUDA_VISIBLE_DEVICES"] == "0":
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        return x

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    record = search(Objective({"x": range(4)}, train), "random", queries=4, workers=2, gpus=1)
    assert record.history["valid"].tolist() == [True] * 4


def test_equal_tensors_are_seen_as_one_setting():
    first, second, other = (_setting([torch.arange(3.0) + k]) for k in (0, 0, 1))
    assert first == second != other
    assert pickle.loads(other.pickled)[0].add_(1).tolist() == [2, 3, 4]


def test_local_workers_get_different_gpus(monkeypatch):
    def device(x):
        objectives.log("start", x)
        while len(objectives.calls()) < 2:
            pass
        return int(os.environ["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    task = Objective({"x": [0, 1]}, device)
    assert set(search(task, "random", queries=2, workers=3, gpus=1).history["score"]) == {4, 7}
    with pytest.raises(ArgumentError, match="shows 2 GPU"):
        search(task, "random", gpus=4)


@given(
    st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2, max_size=8),
    st.booleans(),
    st.sampled_from(["raw", "log", "cube"]),
)
def test_a_failure_never_pays_and_rewards_keep_their_order(scores, minimise, reward):
    task = Objective({"x": range(len(scores))}, lambda x: scores[x] + 0, minimise=minimise)
    env = gym.make(task.spec, reward=reward)
    env.reset(seed=0)
    earned = [env.step([x])[1] for x in range(len(scores))]
    sign, good = -1 if minimise else 1, [k for k, s in enumerate(scores) if s is not None]
    for k in set(range(len(scores))) - set(good):
        # Only scores that have all been positive so far can hide that a later one is negative.
        bound = [g for g in good if g < k or (reward == "raw" and (minimise or min(good) > k))]
        assert all(earned[k] <= earned[g] + 2e-6 for g in bound)
    for a, b in zip(good, good[1:], strict=False):  # noqa: RUF007
        assert abs(scores[a] - scores[b]) < 0.1 or (earned[a] < earned[b]) == (
            sign * scores[a] < sign * scores[b]
        )
    assert reward != "raw" or all(earned[g] == sign * scores[g] for g in good)


def test_a_stated_worst_score_is_what_a_failure_earns():
    env = gym.make(Objective({"x": [0, 1]}, lambda x: 1 / x, minimise=True, worst=7).spec)
    env.reset(seed=0)
    assert [env.step([x])[1] for x in (0, 1, 0)] == [-7, -1, -7]


@pytest.mark.parametrize("result", [None, (0.5, 0.1), {"loss": 1}, "0.5", {"score": 1, "cost": -1}])
def test_a_wrong_result_costs_one_training(result):
    task = Objective({"x": range(30)}, lambda x: objectives.log("start", x) or result)
    with pytest.raises(TrialError, match="the objective returned"):
        search(task, "random", workers=0)
    assert len(objectives.calls()) == 1


def measured(x):
    objectives.log("start", x)
    if x % 2 and not os.environ.get("FIXED"):
        raise ValueError("odd")
    return {"score": x, "cost": 2, "loss": np.float32(x) if x else None, "device": "cpu"}


halves = Objective({"x": range(6)}, measured)


@pytest.mark.parametrize("reduction", ["bandit", "sequence"])
def test_metrics_are_kept_and_failed_trials_run_again_in_place(
    cli, tmp_path, monkeypatch, reduction
):
    out, line = tmp_path / "run", f"--set reduction={reduction} --queries 6 --workers 0"
    shown = cli(f"search test_trials:halves --agent random {line} --out {out} --traceback")
    assert shown.err.count('raise ValueError("odd")') == 3
    before = load_results(out).to_frame()
    monkeypatch.setenv("FIXED", "1")
    found = json.loads(cli(f"resume {out} --retry-failed --json").out)["agents"]["random"]
    assert (found["values"], found["queries"], found["cost"]) == ([{"x": 5}], [6], [12])
    frame = load_results(out).to_frame()
    assert (frame["x"].tolist(), len(objectives.calls())) == (before["x"].tolist(), 9)
    np.testing.assert_equal(frame["loss"].tolist(), [x or math.nan for x in frame["x"]])
    assert set(frame["device"]) == {"cpu"}


def test_values_keep_their_identity(tmp_path):
    small, large = (lambda n: n), (lambda n: 10 * n)

    def task(*functions):
        return Objective({"f": functions, "n": [1, 1, 1.0, 2]}, lambda f, n: f(n))

    results = compare(task(small, large), ["random"], seeds=1, workers=0, out=tmp_path / "run")
    (record,) = results.records["random"]
    assert (record.queries, record.values) == (6, {"f": large, "n": 2})
    assert load_results(tmp_path / "run").to_frame()["f"].nunique() == 2
    with pytest.raises(ArgumentError, match="choices has changed"):
        resume(tmp_path / "run", task=task(large, small))
