"""Trials that go on from where they were."""

import copy
import random
from collections import Counter

import numpy as np
import pytest
import torch

from nas_benchmarks import compare, resume, search
from nas_benchmarks.reporting import summary
from nas_gym import Int, Objective, TrialError
from nas_gym.search import kept_checkpoints
from nas_gym.trial_folders import has_checkpoint

pytestmark = pytest.mark.usefixtures("no_report")
TRAINED = []
START = [{"x": x, "fidelity": n} for x, n in [(1, 2), (2, 3), (1, 5), (2, 9), (1, 9)]]
TAKEN_UP = {"start": START, "cost": 25, "workers": 0}


@pytest.fixture(autouse=True)
def _fresh():
    TRAINED.clear()


def training(x, epochs_of, length=9):
    """Its scores depend on every kind of state, and on a step that follows each result."""
    model = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Dropout(0.5))
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [1, length // 2], 0.5)
    own = np.random.default_rng(x)
    totals = {"score": 0.0}
    for epoch in epochs_of(model, optimiser, totals):  # It finds the others itself.
        TRAINED.append((x, epoch))
        optimiser.zero_grad()
        model(torch.randn(4, 2)).sum().backward()
        optimiser.step()
        noise = own.random() + random.random() + np.random.random()  # noqa: NPY002
        totals["score"] += noise + model.eval()(torch.ones(2)).item()
        yield {"score": totals["score"], "rate": schedule.get_last_lr()[0], "gap": None}
        schedule.step()


def saving(x, trial):
    yield from training(x, trial.epochs)


def reporting(x, trial):
    for result in training(x, trial.epochs):
        if not trial.report(result):
            break


def unsaved(x):
    yield from training(x, lambda *_: range(9))


def task_of(function, epochs=9):
    return Objective({"x": Int(0, 99)}, function, epochs=epochs)


def repeated():
    return sum(count - 1 for count in Counter(TRAINED).values())


@pytest.mark.parametrize("function", [saving, reporting])
def test_no_epoch_is_trained_twice_and_the_scores_are_the_same(function):
    results = compare(task_of(unsaved), ["asha"], seeds=1, **TAKEN_UP)
    ((plain,),) = results.records.values()
    assert plain.recomputed == repeated() > 0
    assert f"trained {plain.recomputed} epochs again" in " ".join(summary.warnings(results))
    TRAINED.clear()
    record = search(task_of(function), "asha", **TAKEN_UP)
    assert record.recomputed == repeated() == 0
    np.testing.assert_equal(record.metrics, plain.metrics)
    np.testing.assert_equal(record.history["score"], plain.history["score"])


@pytest.mark.parametrize("total", [0, [0], np.zeros(1), torch.zeros(1)], ids=repr)
def test_a_variable_that_cannot_be_restored_still_gives_the_right_scores(total):
    def train(x, trial, first=total):
        total = copy.deepcopy(first)
        for _ in trial.epochs():
            if isinstance(total, int):
                total += x
            else:
                total[0] += x
            yield total if isinstance(total, int) else total[0]

    record = search(task_of(train), "asha", **TAKEN_UP | {"cost": 18})
    assert (record.history["score"].tolist(), record.recomputed) == ([2, 6, 5, 18, 9], 10)


def test_a_kill_while_saving_loses_one_epoch(tmp_path, monkeypatch):
    whole = search(task_of(saving), "random", queries=2, workers=0)
    TRAINED.clear()

    def dying(finished, path):
        if len(TRAINED) == 14:
            raise KeyboardInterrupt
        finished.replace(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nas_gym.files.publish", dying)
        search(task_of(saving), "random", queries=2, workers=0, out=tmp_path)
    ((record,),) = resume(tmp_path, task=task_of(saving)).records.values()
    assert repeated() == 1
    np.testing.assert_equal(record.history["score"], whole.history["score"])


@pytest.mark.parametrize("same_schedule", [True, False])
def test_a_longer_search_carries_on_the_past(tmp_path, same_schedule):
    def short(x, trial):
        yield from training(x, trial.epochs, 9 if same_schedule else 4)

    start = [{"x": 7}]
    whole = search(task_of(saving), "random", start=start, queries=1, workers=0)
    TRAINED.clear()
    search(task_of(short, 2), "random", start=start, queries=1, workers=0, out=tmp_path / "past")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.checkpoint")}
    options = {"past": tmp_path / "past", "same_scores": True, "queries": 1, "workers": 0}
    record = search(task_of(saving), "random", **options)
    assert (record.score, record.cost) == (whole.score, 9 - 2)
    assert record.recomputed == repeated() == (0 if same_schedule else 2)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.checkpoint")}


def test_few_checkpoints_are_kept_and_the_winners_always(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_checkpoints, "KEPT", 2)
    for cost in (60, 90):
        record = search(task_of(saving), "asha", cost=cost, workers=0, out=tmp_path)
        assert 3 <= sum(map(has_checkpoint, tmp_path.glob("trials/*/*"))) <= 4 < record.queries
        assert has_checkpoint(record.folder)
    assert record.recomputed == repeated()


def leaving_early(x, trial):
    for epoch in trial.epochs():
        trial.report(x + epoch)
        if epoch == 3:
            break


def test_the_result_before_a_break_counts():
    record = search(task_of(leaving_early), "random", start=[{"x": 7}], queries=1, workers=0)
    assert (record.score, record.fidelity) == (10, 4)


@pytest.mark.parametrize(
    ("item", "reports", "message"),
    [
        ([], 1, "each argument of trial.epochs must be"),
        ({"copy": copy.copy}, 1, "keeps only plain"),
        ({}, 0, "gave no result"),
        ({}, 2, "gave two results"),
    ],
)
def test_a_loop_that_cannot_be_kept_is_refused(item, reports, message):
    def train(x, trial):
        for _ in trial.epochs(item):
            for _ in range(reports):
                trial.report(x)

    with pytest.raises(TrialError, match=message):
        search(task_of(train), "random", queries=1, workers=0)
