"""A trained text model is always kept, and never in place of the user's files."""

import re
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest

from nas_benchmarks import search, suite
from nas_gym import DataError
from nas_gym.files import MANIFEST
from nas_gym.text import Classifier
from nas_gym.text.training import Trainer
from nas_gym.wrappers import wrap_search

ENV = "TextClsWideDeep-v0"


@pytest.fixture
def settings(arguments, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return arguments(ENV) | {"sample_scale": 0.001}


def named(caplog):
    return re.findall(r"The best model is in (.*)", caplog.text)


def test_a_search_with_no_folder_names_where_its_model_is(settings, caplog):
    record = search(ENV, "random", queries=2, env_kwargs=settings, workers=0)
    (folder,) = named(caplog)
    assert Classifier(folder).validation == record.score


@pytest.mark.parametrize("has_out", [False, True])
def test_an_interrupt_keeps_the_best_model_so_far(has_out, settings, caplog, monkeypatch, tmp_path):
    train, scores = Trainer.__call__, []

    def twice(trainer, trial):
        if len(scores) == 2:
            raise KeyboardInterrupt
        outcome = train(trainer, trial)
        scores.append(outcome.score)
        return outcome

    monkeypatch.setattr(Trainer, "__call__", twice)
    out = tmp_path / "run" if has_out else None
    with pytest.raises(KeyboardInterrupt):
        search(ENV, "random", queries=5, env_kwargs=settings, workers=0, out=out)
    (folder,) = named(caplog)
    assert (Path(folder).parent == out) == has_out
    assert Classifier(folder).validation == max(scores)


@pytest.mark.usefixtures("no_report")
def test_a_suite_keeps_the_best_model_of_each_benchmark(settings, tmp_path):
    each = {f"split {seed}": (ENV, settings | {"split_seed": seed}) for seed in (3, 4)}
    results = suite(each, ["random", "evolution"], seeds=1, queries=1, workers=0, out=tmp_path)
    records = [record for group in results.records.values() for record in group]
    for name, folder in zip(each, ("1-split-3", "2-split-4"), strict=True):
        best = max(record.score for record in records if record.benchmark == name)
        assert Classifier(tmp_path / "models" / folder).validation == best


def test_a_wrapped_search_keeps_each_model_that_was_not_saved(settings, tmp_path, caplog):
    env = wrap_search(gym.make(ENV, **settings), out=tmp_path / "out")
    scores = []
    for layers in range(3):
        env.reset(seed=0)
        env.step([0] * 9 + [layers] + [0] * 11)
        scores.append(env.search.best)
        if layers == 1:
            env.search.save_model(tmp_path / "chosen")
        env.search.restart()
    env.close()
    assert [Path(folder).name for folder in named(caplog)] == ["model", "model-2"]
    assert [Classifier(folder).validation for folder in named(caplog)] == scores[::2]


def test_save_model_replaces_only_a_model_of_nas_gyms(settings, tmp_path):
    env = wrap_search(gym.make(ENV, **settings))
    env.reset(seed=0)
    env.step([0] * 21)
    app = tmp_path / "app"
    app.mkdir()
    (app / "model.json").write_text('{"format": 1, "layers": []}')
    (app / "serve.py").write_text("mine")
    with pytest.raises(DataError, match=r"would replace model\.json in"):
        env.search.save_model(app)
    assert sorted(path.name for path in app.iterdir()) == ["model.json", "serve.py"]

    released = Path(__file__).parent / "released/format-1/text/model"
    shutil.copytree(released, app, dirs_exist_ok=True)
    assert not (app / MANIFEST).exists()
    env.search.save_model(app)
    assert Classifier(app).validation == env.search.best
    assert Classifier(app / "earlier-model").validation == Classifier(released).validation
    assert (app / "serve.py").read_text() == "mine"
