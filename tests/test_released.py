"""Programs written for a release keep working, and what they stored still opens.

The files in released/ were written by release 7c1a87f, and are never written again.
"""

import inspect
import io
import json
import pkgutil
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec

import nas_gym
from nas_benchmarks import cli as command_line
from nas_benchmarks import load_results, predict, report, resume
from nas_gym.text import load_examples

FOLDER = Path(__file__).with_name("released")
PINNED = json.loads((FOLDER / "pinned.json").read_text())
sys.path.append(str(FOLDER))
import made_up  # noqa: E402


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER / "format-1", tmp_path / "stored"))
    made_up.trained.clear()


def assert_holds(now, then):
    """Dictionaries may have gained keys."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    else:
        assert now == then


@pytest.mark.parametrize("path", PINNED["signatures"])
def test_a_name_keeps_its_parameters(path):
    item, then = pkgutil.resolve_name(path), PINNED["signatures"][path]
    now = inspect.signature(item).parameters if then else {}
    for place, (name, kind, default) in enumerate(then):
        assert kind == "KEYWORD_ONLY" or list(now)[place] == name
        assert default in (repr(now[name].default), repr(inspect.Parameter.empty))
    for added in now.keys() - {name for name, *_ in then}:
        assert now[added].default is not inspect.Parameter.empty or "VAR" in now[added].kind.name


def test_commands_keep_their_flags_and_the_lists_their_entries(cli):
    for name, flags in PINNED["flags"].items():
        now = [parameter.opts for parameter in command_line.cli.commands[name].params]
        assert all(flag in now for flag in flags)
    assert set(PINNED["ids"]) <= set(nas_gym.ENV_IDS)
    then, now = PINNED["list"], json.loads(cli("list --json").out)
    assert_holds(now["environments"], then["environments"])
    assert then["experiments"].keys() <= now["experiments"].keys()
    for name, agent in then["agents"].items():
        assert agent.keys() <= now["agents"][name].keys()
        for key in ("settings", "reductions"):
            assert set(agent[key]) <= set(now["agents"][name][key])


@pytest.mark.parametrize("env_id", PINNED["specs"])
def test_a_stored_spec_builds_its_search(env_id):
    env = gym.make(EnvSpec.from_json(PINNED["specs"][env_id]))
    env.reset(seed=0)
    env.step([0] * len(env.unwrapped.search_space.sizes))
    assert env.search.record().queries == 1


@pytest.mark.parametrize("page", PINNED["pages"])
@pytest.mark.usefixtures("named_files")
def test_the_code_of_a_page_runs(page):
    exec(compile(PINNED["pages"][page], page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", PINNED["examples"])
def test_an_example_runs(name, data, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, data])
    exec(compile(PINNED["examples"][name], name, "exec"), {"__name__": "__main__"})
    assert " 0." in capsys.readouterr().out


@pytest.mark.parametrize("case", made_up.SEEDED, ids=str)
def test_a_seed_gives_the_released_search(case, data):
    assert_holds(made_up.fingerprints(*case, data), PINNED["seeded"][str(case)])


@pytest.mark.parametrize("name", PINNED["results"])
@pytest.mark.usefixtures("stored")
def test_a_folder_opens_whole_and_is_left_as_it_was(name):
    before = {path: path.read_bytes() for path in Path(name).glob("*.*")}
    results = report(name, out="page")
    assert_holds(results.to_dict(), PINNED["results"][name])
    frames = (results.to_frame().to_csv(index=False), PINNED["frames"][name])
    now, then = (pd.read_csv(io.StringIO(frame)) for frame in frames)
    pd.testing.assert_frame_equal(now[then.columns], then)
    assert {path: path.read_bytes() for path in Path(name).glob("*.*")} == before
    for file, header in PINNED["csv"].items():
        assert Path("page", file).read_text().startswith(header)


@pytest.mark.parametrize("name", sorted(PINNED["results"].keys() - {"records"}))
@pytest.mark.usefixtures("stored")
def test_a_run_resumes_and_keeps_every_evaluation(name):
    before = load_results(name).records
    budget = next(iter(before.values()))[0].protocol["budget"]["queries"]
    for queries in (budget, budget + 1):
        after = resume(name, queries=queries).records
        assert {record.queries for records in after.values() for record in records} == {queries}
    for label, (old, *others) in before.items():
        for column in () if others else ("choices", "score", "cost", "queries", "proposals"):
            kept = after[label][0].history[column][: old.queries]
            np.testing.assert_array_equal(kept, old.history[column])
    if made_up.trained:
        assert len(made_up.trained) == budget + 1 - old.queries
    assert load_results(name).records.keys() == after.keys()


@pytest.mark.usefixtures("stored")
def test_a_saved_model_predicts_as_it_did():
    now, then = predict("text", "texts.csv"), PINNED["predicted"]
    assert {key: now[key][:5] for key in ("classes", "texts", "labels")}.items() <= then.items()
    np.testing.assert_allclose(now["probabilities"][:5], then["probabilities"], atol=1e-2)
    assert set(PINNED["examples_fields"]) <= set(vars(load_examples("texts.csv")))
