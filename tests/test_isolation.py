"""Trials cannot touch each other or their caller, and how one ends is read rightly."""

import contextlib
import contextvars
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import sklearn
import torch

from nas_benchmarks import load_results, resume, search
from nas_gym import ArgumentError, Int, Objective, TrialError
from nas_gym.search.executors import Inline
from nas_gym.wrappers import wrap_search

pytestmark = pytest.mark.usefixtures("no_report")
FORMS = ("yield", "report")
unit = contextvars.ContextVar("unit", default="none")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def objective(epochs_of, form, values=range(6), epochs=9, **arguments):
    """The generator `epochs_of(x, trial)` as it is, or as a function that reports."""

    def reporting(x, trial):
        with contextlib.closing(epochs_of(x, trial)) as results:
            epoch = 1
            try:
                while trial.report(next(results)) or epoch >= epochs:
                    epoch += 1
            except StopIteration as end:
                return end.value
        return None

    function = {"yield": epochs_of, "report": reporting}[form]
    return Objective({"x": values}, function, epochs=epochs, **arguments)


def only(results):
    ((record,),) = results.records.values()
    return record


def settings():
    return [
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        str(torch.get_default_device()),
        str(torch.get_default_dtype()),
        sklearn.get_config()["assume_finite"],
        np.geterr()["over"],
        unit.get(),
        str(Path.cwd()),
        os.environ.get("STAGE"),
        len(warnings.filters),
        id(sys.stdout),
    ]


def change_settings(folder):
    torch.set_grad_enabled(False)
    torch.set_autocast_enabled("cpu", False)
    torch.set_default_device("meta")
    torch.set_default_dtype(torch.float64)
    sklearn.set_config(assume_finite=False)
    np.seterr(over="ignore")
    unit.set("feet")
    os.chdir(folder)
    os.environ["STAGE"] = folder.name
    warnings.filterwarnings("ignore", folder.name)
    sys.stdout = sys.stderr


def draws():
    return random.random() + np.random.rand() + torch.rand(1, device="cpu").item()  # noqa: NPY002


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


def test_the_seed_that_waits_for_cuda_is_still_the_callers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    torch.cuda.manual_seed_all(7)
    waiting = torch.cuda._lazy_seed_tracker.get_calls()
    search(Objective({"x": range(3)}, lambda x: x), "ppo", queries=2, workers=0)
    assert torch.cuda._lazy_seed_tracker.get_calls() == waiting


def test_ppo_stays_on_the_cpu_and_its_trials_have_the_callers_default_device():
    task = Objective({"x": range(3)}, lambda x: float(torch.empty(1).is_meta))
    with torch.device("meta"):
        assert search(task, "ppo", queries=1, workers=0).score == 1


@pytest.mark.parametrize("form", [*FORMS, "return"])
def test_a_trial_starts_from_its_callers_settings_and_keeps_its_own(form):
    at_start = []

    def epochs_of(x, trial):
        at_start.append(settings())
        change_settings(trial.folder)
        with torch.inference_mode():
            own = settings()
            for epoch in range(9):
                assert settings() == own
                yield x + epoch

    if form == "return":
        task = Objective({"x": range(6)}, lambda x, trial: max(epochs_of(x, trial)))
    else:
        task = objective(epochs_of, form)
    token = unit.set("metres")
    with (
        sklearn.config_context(assume_finite=True),
        np.errstate(over="raise"),
        torch.autocast("cpu"),
    ):
        callers = settings()
        env = wrap_search(gym.make(task.spec), queries=6)
        env.reset(seed=0)
        for x, level in (0, 0), (0, 3), (1, 1), (0, 8), (2, 8), (3, 0):
            assert env.step([x] if form == "return" else [x, level])[4]["valid"]
            assert settings() == callers
    unit.reset(token)
    assert len(at_start) >= 4
    assert at_start == [callers] * len(at_start)


@pytest.mark.parametrize("form", FORMS)
def test_global_generators_follow_from_the_trials_seed_and_the_callers_are_left(form):
    def epochs_of(x, trial):
        for _ in range(9):
            yield draws()

    seed_all(5)
    callers_next = draws()
    seed_all(5)
    search(objective(epochs_of, form), "asha", cost=20, workers=0, out="run")
    record = only(resume("run", task=objective(epochs_of, form), cost=60))
    assert draws() == callers_next
    assert len(set(record.history["score"])) == record.queries == 18
    for notes in record.trials.values():
        seed_all(notes["trial_seed"])
        assert notes["curve"] == [draws() for _ in notes["curve"]]


@pytest.mark.parametrize(("form", "workers"), [("yield", 0), ("report", 0), ("report", 1)])
def test_a_stopped_trial_ends_before_the_next_begins_and_owns_its_error(form, workers, caplog):
    def epochs_of(x, trial):
        Path("tracked").touch(exist_ok=False)  # As a tracker allows one open run.
        try:
            for epoch in range(1, 10):
                yield x * epoch
        finally:
            Path("tracked").unlink()
            if epoch < 9:
                raise OSError(f"no upload of {x}")

    record = search(objective(epochs_of, form, Int(1, 99)), "asha", proposals=12, workers=workers)
    assert record.history["valid"].all()
    assert not Path("tracked").exists()
    longest = record.to_frame().groupby("x")["fidelity"].max()
    stopped = longest[longest < 9]
    said = [message for message in caplog.messages if "was stopped" in message]
    taken_up_again = len(said) - len(stopped)
    assert len(stopped) > 1 and 0 <= taken_up_again <= record.recomputed
    for x, epoch in stopped.items():
        assert f"x={x}, fidelity={epoch} failed as it was stopped: OSError: no upload of {x} " in (
            caplog.text
        )


def test_closing_an_environment_ends_its_paused_trial():
    threads = threading.active_count()
    env = gym.make(objective(lambda x, trial: iter(range(9)), "yield").spec)
    env.reset(seed=0)
    env.step([0, 1])
    assert threading.active_count() == threads + 1
    env.close()
    assert threading.active_count() == threads


def test_ctrl_c_reaches_the_trial():
    ended = []

    def epochs_of(x, trial):
        try:
            yield 0
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(3000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            ended.append(x)
            raise

    with pytest.raises(KeyboardInterrupt):
        search(objective(epochs_of, "yield"), "random", workers=0)
    assert len(ended) == 1


LATE_IMPORT = """
import sys
import numpy as np
from nas_benchmarks import search
from nas_gym import Objective

def train(x):
    import network, torch
    seen = torch.get_default_dtype(), torch.is_grad_enabled(), np.geterr()["under"]
    precision = torch.get_float32_matmul_precision()
    torch.set_default_dtype(torch.float16)
    torch.set_grad_enabled(False)
    return {"score": torch.rand(1, dtype=torch.float32).item(), "seen": f"{seen} {precision}"}

def run(workers):
    record = search(Objective({"x": [1, 2]}, train), "random", queries=2, workers=workers)
    print(*record.history["score"])
    print(*{notes["seen"] for notes in record.trials.values()})

np.seterr(under="raise")
assert "torch" not in sys.modules
run(0)
sys.modules["torch"].set_float32_matmul_precision("medium")
run(1)
"""


def test_a_trial_may_import_torch_itself_here_or_in_a_worker():
    network = "import torch\ntorch.set_default_dtype(torch.float64)\ntorch.manual_seed(0)"
    Path("network.py").write_text(network)
    Path("main.py").write_text(LATE_IMPORT)
    printed = subprocess.check_output([sys.executable, "main.py"], text=True)
    scores_here, here, scores_there, there = printed.splitlines()
    assert scores_here == scores_there
    assert len(set(scores_here.split())) == 2
    assert here == "(torch.float64, True, 'raise') highest"
    assert there == "(torch.float64, True, 'raise') medium"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("returned", "score", "test"),
    [
        ({"test": 0.25}, 2, 0.25),
        ({"score": np.float32(7.1), "test": 0.5}, 7.1, 0.5),
        (2, 2, None),
        (object(), 2, None),
    ],
)
def test_what_a_training_returns_completes_its_result(form, returned, score, test):
    def epochs_of(x, trial):
        yield from ({"score": each, "size": 4} for each in (1, 7.1, 2))
        return returned

    record = search(objective(epochs_of, form, [0], epochs=3), "random", workers=0)
    assert (record.score, record.test, record.cost) == (pytest.approx(score), test, 3)
    assert record.metrics["size"].tolist() == [4]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("results", "returned", "message"),
    [(18, None, "a result after its last epoch, 9"), (9, 0.5, "returned 0.5, but its last epoch")],
)
def test_a_second_run_of_epochs_or_another_score_is_refused(form, results, returned, message):
    def epochs_of(x, trial):
        yield from range(results)
        return returned

    for _ in range(2):  # The second call replays the first.
        with pytest.raises(TrialError, match=message):
            search(objective(epochs_of, form), "asha", cost=9, workers=0, out="run")


def test_a_late_trial_fails_in_this_process_too_and_each_epoch_has_the_limit(monkeypatch, caplog):
    clock = SimpleNamespace(now=0, process_time=time.process_time)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr("nas_gym.outcome.time", clock)

    def epochs_of(x, trial):
        for _ in range(9):
            clock.now += x
            yield x

    env = gym.make(objective(epochs_of, "yield", time_limit=2.5).spec)
    env.reset(seed=0)
    steps = [env.step(action)[4]["valid"] for action in ([2, 0], [3, 0], [2, 4], [3, 1])]
    env.close()
    assert steps == [True, False, True, False]
    assert "x=3, fidelity=1 failed: timed out after 2.5 s" in caplog.text


@pytest.mark.parametrize("wrappers", [[], [lambda env: env]])
def test_a_known_metric_is_measured_once_also_across_a_resume(wrappers):
    measured = Counter()

    def latency(width):
        measured[width] += 1
        return width * measured[width]

    task = Objective({"width": Int(1, 60)}, lambda width: width, known={"latency": latency})
    options = {"env_kwargs": {"limit": "latency<=50"}, "wrappers": wrappers, "workers": 0}
    first = search(task, "random", queries=8, out="run", **options)
    assert set(measured.values()) == {1}
    record = only(resume("run", task=task, queries=10, wrappers=wrappers))
    assert record.history["score"][:8].tolist() == first.history["score"].tolist()
    assert record.metrics["latency"][:8].tolist() == first.history["score"].tolist()
    # The check that something meets the limit comes before the stored answers are read.
    assert sum(measured[width] > 1 for width in first.history["score"]) <= 1
    assert set(record.to_frame()["status"]) == {"scored"}


def saving_epochs(x, trial):
    for epoch in range(1, 10):
        (trial.folder / "weights").write_text(str(x * epoch))
        if x == 5 and epoch == 6:
            raise ValueError("it diverged")
        yield x * epoch


def test_a_winner_that_trained_on_has_the_files_of_its_score():
    task = objective(saving_epochs, "yield")
    options = {"start": [{"x": 5, "fidelity": 1}], "workers": 0, "out": "run"}
    record = search(task, "asha", proposals=3, **options)
    assert (record.fidelity, (record.folder / "weights").read_text()) == (4, "20")
    record = search(task, "asha", proposals=20, keep_folders="winners", **options)
    assert (record.fidelity, (record.folder / "weights").read_text()) == (9, "36")
    assert list(record.folder.parent.iterdir()) == [record.folder]


def test_an_unfinished_run_names_the_files_of_its_winners_score():
    def function(x, trial):
        for epoch in range(1, 10):
            (trial.folder / "weights").write_text(str(epoch))
            if epoch == 2:
                raise KeyboardInterrupt
            yield epoch

    start = [{"x": 1, "fidelity": epochs} for epochs in (1, 3)]
    with pytest.raises(KeyboardInterrupt):
        search(Objective({"x": [1]}, function, epochs=9), "asha", start=start, workers=0, out="run")
    record = only(load_results("run"))
    assert (record.fidelity, (record.folder / "weights").read_text()) == (1, "1")


def test_a_winner_whose_files_a_later_epoch_replaced_has_no_folder():
    def interrupted(x, trial):
        for score in saving_epochs(x, trial):
            if score == 6:
                raise KeyboardInterrupt
            yield score

    with pytest.raises(KeyboardInterrupt):
        search(Objective({"x": [1]}, interrupted, epochs=9), "random", workers=0, out="run")
    record = only(load_results("run"))
    assert (record.score, record.folder) == (5, None)
    start = [{"x": 5, "fidelity": epochs} for epochs in (9, 3)]  # It fails at epoch 6.
    record = search(objective(saving_epochs, "yield"), "asha", start=start, proposals=2, workers=0)
    assert (record.score, record.folder) == (15, None)


def test_a_winner_that_saves_when_it_is_stopped_has_its_folder():
    def function(x, trial):
        while trial.report(x):
            pass
        (trial.folder / "weights").write_text("saved")

    record = search(Objective({"x": [1]}, function, epochs=9), "asha", proposals=2, workers=0)
    assert (record.fidelity, (record.folder / "weights").read_text()) == (4, "saved")


def test_a_result_that_came_after_the_budget_keeps_its_folder(monkeypatch):
    def all_at_once(self):
        while self._waiting:
            wait(self)

    wait = Inline.wait
    monkeypatch.setattr(Inline, "wait", all_at_once)
    task = Objective({"x": range(6)}, lambda x, trial: next(saving_epochs(x, trial)))
    start = [{"x": x} for x in (1, 2, 4)]
    options = {"start": start, "workers": 0, "parallel": 3, "keep_folders": "winners"}
    assert search(task, "random", cost=2, out="run", **options).score == 2
    record = only(resume("run", task=task, cost=3))
    assert (record.folder / "weights").read_text() == "4"
    assert list(record.folder.parent.iterdir()) == [record.folder]


@pytest.mark.parametrize("has_list", [True, False])
def test_a_file_that_the_user_put_in_a_winners_folder_is_spared(has_list):
    task = Objective({"x": range(4)}, lambda x, trial: next(saving_epochs(x, trial)))
    start = [{"x": x} for x in (1, 0, 2, 3)]
    options = {"start": start, "workers": 0, "out": "run", "keep_folders": "winners"}
    first = search(task, "random", queries=1, **options).folder
    (first / "notes.txt").write_text("mine")
    if not has_list:  # As in a run of an earlier release.
        Path("run/trials/random-0.json").unlink()
    assert search(task, "random", queries=2, **options).folder == first
    last = search(task, "random", queries=4, **options).folder
    assert (first / "notes.txt").read_text() == "mine"
    assert (first / "weights").exists() != has_list
    assert set(first.parent.iterdir()) == {first, last}


def test_files_that_no_trial_of_the_search_wrote_are_left_alone():
    notes = Path("run/trials/random-0/notes/todo.txt")
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    task = Objective({"x": range(4)}, lambda x, trial: next(saving_epochs(x, trial)))
    first = search(task, "random", workers=0, out="run", keep_folders="winners")
    assert notes.read_text() == "mine"
    shutil.copytree("run/trials", "other/trials")
    with pytest.raises(ArgumentError, match="holds another run's results"):
        search(task, "random", workers=0, out="other")
    env = wrap_search(gym.make(task.spec), queries=1, out="run", name="random")
    env.reset(seed=0)
    env.step([3])
    assert env.search.record().folder.parent.name == "random-0-2"
    assert first.folder.parent.name == "random-0"
