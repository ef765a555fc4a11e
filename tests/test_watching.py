"""The progress line, and the folders that a search keeps while it runs."""

import math

import numpy as np
import pytest

from nas_benchmarks import search
from nas_benchmarks.study.front import LiveFront
from nas_gym import Objective
from nas_gym.outcome import ENDED_AT, Outcome
from nas_gym.trial_folders import TrialFolders

pytestmark = pytest.mark.usefixtures("no_report")


def sized(x, trial):
    (trial.folder / "weights").touch()
    return {"score": x % 7, "size": 1000 * x + 1, "speed": -x}


@pytest.mark.parametrize(
    ("goal", "line"),
    [
        ({}, "10 trials, best 6"),
        ({"limit": "size<=5000"}, "10 trials, best 4, its size 4001"),
        ({"limit": "size<=0"}, "10 trials, none within the limit"),
        ({"objectives": "score,size"}, "10 trials, front of 7, best score 6, best size 1"),
        ({"objectives": "max:speed,max:size"}, "front of 10, best speed 0, best size 9001"),
    ],
)
def test_the_progress_line_shows_each_objective(goal, line, capsys, tmp_path):
    task = Objective({"x": range(10)}, sized)
    search(task, "random", queries=10, workers=0, progress=True, env_kwargs=goal, out=tmp_path)
    assert capsys.readouterr().err.strip().endswith(line)


@pytest.mark.parametrize("seed", range(6))
def test_the_live_front_is_the_records(seed):
    def train(x, seed):
        random = np.random.default_rng(seed)
        for _ in range(random.choice([2, 3, 3])):
            score, size, speed = random.integers(5, size=3).tolist()
            yield {"score": math.nan if x == 3 else score, "size": size or None, "speed": speed}

    goal = {"objectives": "score,size,max:speed", "limit": "speed<=3"}
    task = Objective({"x": range(40)}, train, epochs=3, minimise=bool(seed % 2))
    record = search(task, "asha", seed=seed, cost=20 + 10 * seed, workers=0, env_kwargs=goal)
    front = LiveFront(record.goal)
    for index, choices in enumerate(record.history["choices"].tolist()):
        notes = record.trials[record.history["proposals"][index]]
        metrics = {name: column[index] for name, column in record.metrics.items()}
        details = {"index": index} | {key: notes[key] for key in notes if key == ENDED_AT}
        score = record.history["score"][index]
        front.add(choices, Outcome(score, fault=notes["fault"], details=details, metrics=metrics))
        so_far = record.select(np.arange(index + 1)).front()
        assert [each.details["index"] for each in front.outcomes] == sorted(so_far)


def test_each_losers_folder_is_deleted_once_and_as_soon_as_it_loses(tmp_path, monkeypatch):
    removed = []
    remove = TrialFolders.remove

    def counted(self, folder):
        removed.append(folder)
        remove(self, folder)

    def train(x, trial):
        return sized(x, trial) | {"folders": len(list(trial.folder.parent.iterdir()))}

    monkeypatch.setattr(TrialFolders, "remove", counted)
    options = {"workers": 0, "keep_folders": "winners", "env_kwargs": {"objectives": "score,size"}}
    record = search(Objective({"x": range(30)}, train), "random", out=tmp_path, **options)
    fronts = [len(record.select(np.arange(count)).front()) for count in range(30)]
    assert record.metrics["folders"].tolist() == [size + 1 for size in fronts]
    assert len(removed) == len(set(removed)) == 30 - 7
    assert len(list(record.folder.parent.iterdir())) == 7


def test_the_front_begins_with_the_past(tmp_path, capsys):
    options = {"workers": 0, "env_kwargs": {"objectives": "score,size"}}
    task = Objective({"x": range(10)}, sized)
    search(task, "random", queries=1, start=[{"x": 6}], out=tmp_path / "old", **options)
    options |= {"past": [tmp_path / "old"], "out": tmp_path / "new", "keep_folders": "winners"}
    search(task, "random", queries=2, start=[{"x": 7}, {"x": 1}], progress=True, **options)
    assert "front of 2, best score 6, best size 1001" in capsys.readouterr().err
