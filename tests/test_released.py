"""Programs written for the last release keep working, and what any release stored still opens.

The files in released/ were written by the releases 7c1a87f (format 1), 97dbdfe (format 2) and
520bc6d (format 3), and are never written again.
"""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec

from conftest import ROOT, python_of_the_docs, quicker
from nas_agents import make_agent
from nas_benchmarks import compare, load_results, predict, report, resume, search
from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.study.environments import environment, task_of
from nas_gym import ArgumentError
from nas_gym.text import load_examples
from nas_gym.trials.objective_task import ObjectiveTask
from test_examples import PRINTS, run_example

FOLDER = Path(__file__).with_name("released")
PINNED = {n: json.loads((FOLDER / f"format-{n}.json").read_text()) for n in (1, 2, 3)}
# The upgrade steps of CHANGELOG.md, for the code of the last release's manual.
UPGRADES = {
    'score="value"': 'score="value", minimise=False',
    '"score": "value"': '"score": "value", "minimise": False',
}
sys.path.append(str(FOLDER))
import made_up  # noqa: E402


def each(kind, wanted=lambda name, value: True):
    """Runs a test on every pinned item of that kind, with its release's format and its name."""
    items = [
        pytest.param(number, name, id=f"{number}-{name}")
        for number, pinned in PINNED.items()
        for name, value in pinned.get(kind, {}).items()
        if wanted(name, value)
    ]
    return pytest.mark.parametrize(("number", "name"), items)


@pytest.fixture
def stored(number, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER / f"format-{number}", tmp_path / "stored"))
    made_up.trained.clear()


def assert_holds(now, then):
    """Dictionaries may have gained keys."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    else:
        assert now == then


@each("specs")
def test_a_stored_spec_builds_its_search(number, name):
    env = gym.make(EnvSpec.from_json(PINNED[number]["specs"][name]))
    env.reset(seed=0)
    env.step([0] * len(env.unwrapped.search_space.sizes))
    assert env.search.record().queries == 1


@each("bare_specs")
def test_a_stored_spec_builds_its_environment(number, name, arguments):
    spec = EnvSpec.from_json(PINNED[number]["bare_specs"][name])
    envs = gym.make_vec(spec, 2, **arguments(name))
    env = gym.make(spec, **arguments(name))
    assert envs.single_action_space == env.action_space


# The code of today's pages and examples has tests of its own.
TODAY = {*python_of_the_docs().values(), *map(Path.read_text, ROOT.glob("examples/*.py"))}


@each("pages", lambda name, code: quicker(code) not in TODAY)
@pytest.mark.usefixtures("named_files")
def test_the_code_of_a_page_runs(number, name):
    code = quicker(PINNED[number]["pages"][name])
    for old, new in UPGRADES.items():
        code = code.replace(old, new)
    exec(compile(code, name, "exec"), {"__name__": "__main__"})


@each("examples", lambda name, code: code not in TODAY)
@pytest.mark.usefixtures("named_files")
def test_an_example_runs(number, name, data, monkeypatch, capsys):
    Path(f"{name}.py").write_text(PINNED[number]["examples"][name])
    run_example(Path(f"{name}.py"), data, monkeypatch)
    assert "0." in capsys.readouterr().out or name not in PRINTS


@each("results")
@pytest.mark.usefixtures("stored")
def test_a_folder_opens_whole_and_is_left_as_it_was(number, name):
    pinned = PINNED[number]
    before = {path: path.read_bytes() for path in Path(name).glob("*.*")}
    results = report(name, out="page")
    here = str(Path.cwd())  # The pins name trials' folders from here.
    summary = json.loads(json.dumps(results.to_dict()).replace(here, "."))
    assert_holds(summary, pinned["results"][name])
    frames = (results.to_frame().to_csv(index=False).replace(here, "."), pinned["frames"][name])
    now, then = (pd.read_csv(io.StringIO(frame)) for frame in frames)
    pd.testing.assert_frame_equal(now[then.columns], then)
    assert {path: path.read_bytes() for path in Path(name).glob("*.*")} == before
    headers = pinned["csv"] if number == 1 else pinned["csv"].get(name, {})
    for file, header in headers.items():
        assert Path("page", file).read_text().startswith(header)


@each("results", lambda name, _: name != "records")
@pytest.mark.usefixtures("stored", "no_report")
@pytest.mark.filterwarnings("ignore:.* has changed; earlier results are kept")
def test_a_run_resumes_and_keeps_every_evaluation(number, name):
    before = load_results(name).records
    budget = next(iter(before.values()))[0].protocol["budget"]["queries"]
    for queries in (budget, budget + 1):
        after = resume(name, queries=queries).records
        assert {record.queries for records in after.values() for record in records} == {queries}
    assert load_results(name).records.keys() == after.keys()
    for label, records in before.items():
        resumed = {record.seed: record for record in after[label]}
        for old in records:
            assert_carried_on(old, resumed[old.seed])
    if made_up.trained and not old.about.fidelity:
        assert len(made_up.trained) == budget + 1 - old.queries


def assert_carried_on(old, new):
    """An unfinished record ends with the epochs of trials that were cut short, uncharged."""
    charged = len(old.history["queries"])
    while old.about.fidelity and old.trials and not old.stop:
        last = old.history["choices"][charged - 1]
        if (new.history["choices"][charged - 1 : charged] == last).all() and charged <= new.queries:
            break
        charged -= 1
    assert charged > 0
    for column in ("choices", "score", "cost", "queries", "proposals"):
        np.testing.assert_array_equal(new.history[column][:charged], old.history[column][:charged])


@pytest.mark.parametrize("number", [1])
@pytest.mark.usefixtures("stored")
def test_a_saved_model_predicts_as_it_did(number):
    now, then = predict("text", "texts.csv"), PINNED[number]["predicted"]
    assert {key: now[key][:5] for key in ("classes", "texts", "labels")}.items() <= then.items()
    np.testing.assert_allclose(now["probabilities"][:5], then["probabilities"], atol=1e-2)
    assert set(PINNED[number]["examples_fields"]) <= set(vars(load_examples("texts.csv")))


@pytest.mark.parametrize("number", [2])
@pytest.mark.parametrize("agent", ["portfolio", "bayes", "learned"])
@pytest.mark.usefixtures("stored")
def test_a_trained_folder_guides_as_it_did(number, agent):
    table = {"data": "past.csv", "dataset_column": "task", "dataset": "d"}
    now = search("NASTable-v0", make_agent(agent, trained="trained"), env_kwargs=table, queries=5)
    then = PINNED[number]["results"]["transfer"]["agents"][agent]
    assert [now.score] == then["score"]
    assert_holds(now.settings, then["settings"])


@pytest.mark.parametrize("number", [3])
@pytest.mark.usefixtures("stored")
def test_weights_choose_as_they_did(number):
    now = compare("NBGraph-v0", [make_agent("meta-rl", weights="weights")], seeds=2, queries=12)
    then = PINNED[number]["results"]["own-weights"]["agents"]["meta-rl"]
    assert now.to_dict()["agents"]["meta-rl"]["choices"] == then["choices"]


@pytest.mark.parametrize("number", [3])
@pytest.mark.usefixtures("stored")
def test_leaderboard_results_open_whole(number):
    standings = Standings.load(Path("standings.npz"))
    for agent, then in PINNED[number]["standings"].items():
        now = standings.agents[agent]
        assert {name: regrets.at_marks.mean(0).tolist() for name, regrets in now.items()} == then


@pytest.mark.parametrize("number", [3])
@pytest.mark.usefixtures("stored")
@pytest.mark.filterwarnings("ignore:nas-gym's version has changed")
def test_a_run_resumes_beside_the_report_that_its_release_wrote(number):
    results = resume("reported", queries=7)
    assert set(pd.read_csv("reported/seeds.csv").queries) == {7}
    assert results.records["local"][0].queries == 7


TABLE = {"data": str(FOLDER / "format-3/seeds.csv"), "score": "val_loss"}


@pytest.mark.parametrize(
    ("env", "given"), [(made_up.ranged, {}), ("NASTable-v0", TABLE), ("TextClsWideDeep-v0", {})]
)
def test_what_only_old_runs_need_is_neither_accepted_nor_offered(env, given, cli):
    task = ObjectiveTask if env is made_up.ranged else task_of(env)
    private = set().union(*task.old_arguments.values())
    public = {name.removeprefix("_") for name in private}
    hidden = private | public | {"began_in_format", "run_format", "old_arguments"}
    spec = gym.spec(env) if isinstance(env, str) else env.spec
    offered = cli("list").out + cli("list --json").out
    for name in hidden:
        for call in (gym.make, lambda spec, **each: search(spec, "random", env_kwargs=each)):
            with pytest.raises(ArgumentError, match=f"takes no '{name}'") as refusal:
                call(spec, **given, **{name: 1})
            offered += str(refusal.value).partition("it accepts")[2]
    assert not hidden & set(re.findall(r"\w+", offered))


@pytest.mark.parametrize("legacy", [True, False])
def test_a_run_keeps_an_old_reading_that_its_user_asked_for(legacy, tmp_path):
    (tmp_path / "t.csv").write_text("x,state,score\n1,COMPLETE,1\n2,COMPLETE,2\n3,PRUNED,3\n")
    stored = {"data": tmp_path / "t.csv", "legacy": legacy}
    space = environment("NASTable-v0", stored, began_in_format=3).kwargs["task"].space
    assert list(space.choices["x"]) == ([1, 2, 3] if legacy else [1, 2])
