"""After an edit, a run goes on only if the user says that no score has changed."""

import importlib
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from nas_agents import Agent
from nas_benchmarks import compare, load_results, resume, search
from nas_gym import ArgumentError, Int, Objective, TrialError
from nas_gym.space import Space
from nas_gym.task import LookupTask

pytestmark = pytest.mark.usefixtures("no_report")
PEAK = 7
trained = []


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hill(x, slope=1):
    trained.append(x)
    return -slope * abs(x - PEAK)


def objective(slope=1, bytes_each=1, high=30):
    known = {"size": lambda x: bytes_each * x}
    return Objective({"x": Int(0, high)}, partial(hill, slope=slope), known=known)


def run(task, out="run", queries=5, **options):
    options = {"workers": 0, "env_kwargs": {"limit": "size<=25"}} | options
    return search(task, "random", queries=queries, out=out, **options)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        ({"peak": 9}, "PEAK"),
        ({"slope": 2}, "the objective's slope"),
        ({"bytes_each": 3}, "the known metric size's bytes_each"),
    ],
)
def test_every_way_to_go_on_is_refused_and_changes_nothing(edit, name, monkeypatch):
    run(objective())
    before = files("run")
    monkeypatch.setitem(globals(), "PEAK", edit.pop("peak", PEAK))
    task = objective(**edit)
    for go_on in (
        partial(run, task),
        partial(resume, "run", task=task, queries=9),
        partial(run, task, out="next", past=["run"]),
    ):
        with pytest.raises(ArgumentError, match=f"{name} has changed .* same_scores=True"):
            go_on()
    assert files("run") == before
    assert not Path("next").exists()


def test_same_scores_goes_on_and_is_remembered():
    first = run(objective())
    assert "same_scores" not in run(objective(), same_scores=True).protocol
    edited = objective(slope=1.0)
    vouched = run(edited, same_scores=True)
    assert vouched.protocol == first.protocol | {"same_scores": ["the objective's slope"]}
    assert load_results("run").records["random"][0].protocol == vouched.protocol
    assert run(edited, queries=8).protocol["same_scores"] == ["the objective's slope"]
    with pytest.raises(ArgumentError, match="slope has changed"):
        run(objective(), queries=8)
    built_on = run(objective(slope=1.0, bytes_each=1.0), "next", past=["run"], same_scores=True)
    assert len(built_on.protocol["same_scores"]) == 2


def test_an_untouched_objective_goes_on_and_may_widen():
    first = run(objective())
    hill(3)
    assert run(objective(), queries=7).queries == 7
    wider = run(objective(high=60), "next", past=["run"])
    assert wider.protocol["code"] == first.protocol["code"]
    assert run(objective(slope=2), "other").protocol["code"] != first.protocol["code"]


def test_an_edit_before_any_score_needs_no_promise():
    broken = Objective({"x": Int(0, 30)}, lambda x: x / 0)
    with pytest.raises(TrialError):
        search(broken, "random", queries=3, workers=0, out="run")
    mended = Objective({"x": Int(0, 30)}, lambda x: x / 1)
    with pytest.raises(ArgumentError, match="the objective <lambda> has changed"):
        resume("run", task=mended)
    (record,) = resume("run", task=mended, retry_failed=True).records["random"]
    assert record.history["valid"].all()
    assert "same_scores" not in record.protocol


def test_the_command_line_names_an_edited_module(cli, monkeypatch):
    def command(line, peak, status=0):
        Path("edited_task.py").write_text(
            f"from nas_gym import Int, Objective\nPEAK = {peak}\n"
            "task = Objective({'x': Int(0, 9)}, lambda x: -abs(x - PEAK))"
        )
        sys.modules.pop("edited_task", None)
        importlib.invalidate_caches()
        return cli(line, status)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    command("search edited_task:task --agent random --queries 3 --workers 0 --out run", "2")
    command("resume run --queries 4", "2  # A comment.")
    assert "PEAK has changed" in command("resume run", "2.0", status=1).err
    assert '"same_scores": ["PEAK"]' in command("resume run --same-scores --json", "2.0").out


class Fixed(Agent):
    def __init__(self, first):
        super().__init__()
        self.first = first

    def search(self, env, seed):
        env.reset(seed=seed)
        env.step([self.first] * 6)
        while True:
            env.step(env.action_space.sample())


def study(agent, queries=6, **options):
    options = {"seeds": 3, "env_kwargs": {"n": 6}, "out": "run"} | options
    return compare("CountSeq-v0", {"mine": agent}, queries=queries, **options).records["mine"]


def test_an_edited_agent_is_refused(monkeypatch):
    study(Fixed(0))
    study(Fixed(0))
    with pytest.raises(ArgumentError, match="the agent's first has changed"):
        study(Fixed(1))
    monkeypatch.setattr(Fixed, "search", lambda self, env, seed: None)
    with pytest.raises(ArgumentError, match=r"Fixed\.search has changed"):
        resume("run", agents={"mine": Fixed(0)}, queries=9)


def test_an_agent_that_crashed_may_be_mended():
    with pytest.raises(ArgumentError, match="action"):
        study(Fixed(99))
    assert "same_scores" not in study(Fixed(0))[0].protocol


def test_another_policy_is_refused():
    import gymnasium as gym

    from nas_agents import PolicyAgent

    env = gym.make("LearnToSearch-v1")
    study(PolicyAgent(lambda seen: seen[:, :, 0].argmax(1), env))
    study(PolicyAgent(lambda seen: seen[:, :, 0].argmax(1), env))
    with pytest.raises(ArgumentError, match="the agent's policy has changed"):
        study(PolicyAgent(lambda seen: seen[:, :, 0].argmin(1), env))


class Slope(LookupTask):
    space = Space({"x": range(20)})

    def evaluate(self, choices, keys, streams, score, cost):
        score[:] = -abs(choices[:, 0] - PEAK)
        cost[:] = 1


def test_an_edited_task_is_refused(monkeypatch):
    compare(Slope, ["random"], seeds=2, queries=3, out="run")
    monkeypatch.setitem(globals(), "PEAK", 3)
    with pytest.raises(ArgumentError, match="PEAK has changed"):
        resume("run", queries=5)


class Unseeded(Agent):
    def search(self, env, seed):
        env.reset(seed=seed)
        while True:
            env.step([random.randrange(size) for size in env.action_space.nvec])


@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        (Unseeded(), {}),
        (Unseeded(), {"objectives": "score,parameters"}),
        ("meta-rl", {}),
        ("evolution", {}),
    ],
)
def test_a_larger_budget_keeps_all_that_a_study_had_found(agent, arguments):
    def under(queries, out="run"):
        options = {"seeds": 4, "env_kwargs": arguments, "out": out}
        return compare("NBGraph-v0", {"mine": agent}, queries=queries, **options).records["mine"]

    random.seed(0)
    before = under(20)
    for queries in (21, 45):
        after = under(queries)
        for old, new in zip(before, after, strict=True):
            assert (new.seed, new.queries) == (old.seed, queries)
            assert new.protocol == old.protocol | {"budget": {"queries": queries}}
            assert (np.diff(new.history["queries"]) > 0).all()
            found = old.select(old.improving()).history
            kept = new.select(new.improving()[: len(found["score"])]).history
            for column in ("queries", "score", "test", "choices"):
                np.testing.assert_array_equal(kept[column], found[column])
        before = after
    if agent == "evolution":
        assert [each.choices for each in under(45, None)] == [each.choices for each in after]


def test_the_seeds_of_an_edited_agent_are_not_pooled_with_the_old_ones():
    for seed, first in enumerate((0, 0, 1)):
        study(Fixed(first), seeds=[seed], out=f"run-{seed}")
    records = load_results("run-0", "run-1", "run-2").records
    assert [[record.seed for record in each] for each in records.values()] == [[0, 1], [2]]


def test_a_librarys_setting_counts_as_an_edit():
    import sklearn

    run(objective())
    refused = pytest.raises(ArgumentError, match="assume_finite of scikit-learn has changed")
    with sklearn.config_context(assume_finite=True), refused:
        run(objective())


def test_the_same_call_goes_on_after_a_run_and_its_past_have_moved(monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    run(objective(), "first")
    run(objective(), past=["first"])
    monkeypatch.chdir(Path.cwd().rename("../there").resolve())
    assert run(objective(), queries=6, past=["first"]).queries == 6
