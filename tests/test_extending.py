"""Tasks, reductions, agents and wrappers from outside the package."""

import importlib
import json
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers.vector import TransformReward

from conftest import ROOT
from nas_agents import AGENTS, Agent, agent_class, make_agent
from nas_benchmarks import compare, load_results, resume, search
from nas_benchmarks.testing import check_agent, check_environment, check_task
from nas_gym import ArgumentError
from nas_gym.env import NASEnv
from nas_gym.space import Space
from nas_gym.task import LookupTask
from nas_gym.wrappers import wrap_search

pytestmark = pytest.mark.usefixtures("no_report")
READY = [name for name in AGENTS if not agent_class(name).needs_training and name != "asha"]


@pytest.fixture
def own(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    names = ("task", "reduction", "fast_agent")
    return [importlib.import_module(f"own_{name}") for name in names]


def test_the_examples_keep_the_contracts(own):
    task, reduction, agent = own
    check_task(task.Branches, branches=3)
    check_environment("Branches-v0", reduction=reduction.Dials)
    check_agent(agent.Climber())
    for name in ("random", "reinforce"):
        check_agent(name, "Branches-v0", {"reduction": "own_reduction:Dials", "turns": 3})
    found = compare("CountSeq-v0", [agent.Climber(), "random"], seeds=5, proposals=500).records
    assert min(r.score for r in found["Climber"]) > max(r.score for r in found["random"])


class Loss(LookupTask):
    minimise = True

    def __init__(self, size=9):
        self.space = Space({"x": range(size), "y": range(size)}, allowed=lambda x: x != 1)

    def evaluate(self, choices, keys, streams, score, cost):
        score[:], cost[:] = 5 + choices.sum(1), 1


def test_the_contracts_catch_what_is_wrong(own):
    class Careless(own[0].Branches):
        def evaluate(self, choices, keys, streams, score, cost):
            score[:], cost[:] = choices[:, 0], 1

    class Unseeded(Agent):
        def search(self, env, seed):
            while True:
                env.step(np.random.default_rng().integers(env.action_space.nvec))

    with pytest.raises(AssertionError, match="one key must have one score"):
        check_task(Careless(3))
    with pytest.raises(AssertionError, match="a seed must give one search"):
        check_agent(Unseeded())


def test_an_outside_task_is_compared_resumed_and_reported_from_the_command_line(tmp_path):
    def run(line):
        command = [sys.executable, "-P", "-m", "nas_benchmarks", *line.split(), "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["agents"]["evolution"]

    shutil.copy(ROOT / "examples/own_task.py", tmp_path)
    line = "own_task:Branches-v0 --set branches=3 --agents evolution --seeds 4 --workers 2"
    assert run(f"compare {line} --queries 5 --out run")["queries"] == [5] * 4
    resumed = run("resume run --queries 34")  # All the multisets of three, but for one.
    assert {tuple(sorted(v.values())) for v in resumed["values"]} == {("conv3", "conv5", "conv5")}
    (tmp_path / "own_task.py").unlink()
    assert run("report run")["values"] == resumed["values"]
    assert "branch_2" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("form", ["task", "class", "name", "spec", "id", "factory"])
def test_every_way_to_name_a_task_runs_and_resumes(form, tmp_path, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Loss-v0", "nas_gym.env:NASEnv", kwargs={"task": Loss(4)})
    factory = gym.envs.registration.EnvSpec("Made-v0", "test_extending:made")
    monkeypatch.setitem(gym.registry, "Loss-v0", spec)
    monkeypatch.setitem(gym.registry, "Made-v0", factory)
    env = {"task": Loss(4), "class": Loss, "name": "test_extending:Loss", "spec": spec}.get(form)
    arguments = {"size": 4} if form in ("class", "name") else {}
    env = env or {"id": "Loss-v0", "factory": "Made-v0"}[form]
    search(env, "local", queries=3, env_kwargs=arguments, out=tmp_path)
    monkeypatch.delitem(gym.registry, "Loss-v0")
    resume(tmp_path, queries=12)
    ((record,),) = load_results(tmp_path).records.values()
    assert (record.score, record.values, record.queries) == (5, {"x": 0, "y": 0}, 12)
    assert (record.protocol["size"], len(repr(record)) < 100) == (4, True)


def made():
    return NASEnv(Loss(4))


def test_an_invalid_architecture_of_an_outside_task_never_pays():
    env = NASEnv(Loss())
    env.reset(seed=0)
    assert env.step([1, 0])[1] < env.step([8, 8])[1] == -21


def negated(envs):
    return TransformReward(envs, lambda reward: -reward)


@pytest.mark.parametrize(
    ("name", "reduction"),
    [*((name, "bandit") for name in READY if name != "random"), ("reinforce", "sequence")],
)
def test_every_agent_sees_the_shaped_reward_and_the_record_keeps_the_score(name, reduction):
    options = {"env_kwargs": {"n": 6, "reduction": reduction}, "keep": "proposals"}
    quick = dict.fromkeys(("bayes", "bananas", "meta-rl", "meta-editor", "climb", "ucb"), 60)
    options |= {"proposals": (quick | {"ppo": 320}).get(name, 700)}
    plain, same, shaped = (
        search("CountSeq-v0", name, wrappers=wrappers, **options)
        for wrappers in ([], [lambda envs: envs], [negated])
    )
    np.testing.assert_array_equal(plain.history["choices"], same.history["choices"])
    assert 0 < shaped.history["score"][-200:].mean() < plain.history["score"][-200:].mean()
    assert (shaped.protocol["wrappers"], "wrappers" in plain.protocol) == (["negated"], False)


def test_wrappers_resume_or_are_refused_with_the_cause(tmp_path, monkeypatch):
    scaled = [[lambda envs, k=k: TransformReward(envs, lambda r: k * r)] for k in (1, -1)]
    search("CountSeq-v0", "local", queries=3, wrappers=scaled[0], out=tmp_path)
    with pytest.raises(ArgumentError, match=r"wrappers=\.\.\."):
        resume(tmp_path, queries=5)
    with pytest.raises(ArgumentError, match="wrappers has changed"):
        resume(tmp_path, queries=5, wrappers=scaled[1])
    assert resume(tmp_path, queries=5, wrappers=scaled[0]).records["local"][0].queries == 5
    for options, message in (
        ({"wrappers": [negated], "simulate": 2}, "cannot see the wrappers' reward"),
        ({"wrappers": [gym.wrappers.NormalizeReward]}, "a vector environment"),
        ({"wrappers": [lambda envs: envs.unwrapped]}, "must return a wrapper"),
    ):
        with pytest.raises(ArgumentError, match=message):
            search("CountSeq-v0", "random", **options)
    with pytest.raises(ArgumentError, match="must be a nas-gym environment"):
        search("CartPole-v1", "random")


@pytest.mark.parametrize(
    ("name", "reduction"),
    [*((name, "bandit") for name in READY), *((n, "tree") for n in ("random", "reinforce", "ppo"))],
)
def test_every_agent_searches_a_single_wrapped_environment(name, reduction):
    arguments, rules = {"n": 4, "reduction": reduction}, {"proposals": 40, "keep": "proposals"}
    env = wrap_search(gym.make("CountSeq-v0", **arguments), **rules)
    make_agent(name).search(gym.wrappers.RecordEpisodeStatistics(env), 3)
    record, batched = (
        env.search.record(),
        search("CountSeq-v0", name, seed=3, env_kwargs=arguments, **rules),
    )
    assert record.proposals == 40
    assert name == "ppo" or np.array_equal(record.history["choices"], batched.history["choices"])
    with pytest.raises(ArgumentError, match="with a budget"):
        make_agent(name).search(gym.make("CountSeq-v0", **arguments), 0)


def test_a_task_suggests_a_preset_and_results_name_it():
    for agent, preset, population in (
        ("evolution", "evo-nas-count", 500),
        (make_agent("evolution", preset="reductions"), "reductions", 100),
    ):
        settings = search("CountSeq-v0", agent, proposals=1).settings
        assert (settings["preset"], settings["population"]) == (preset, population)


@pytest.mark.parametrize("reduction", ["editor", "tree", "sequence"])
def test_a_cell_is_observed_as_a_graph(data, reduction):
    arguments = {"data": data, "reduction": reduction, "observation": "graph"}
    check_environment("NB101Editor-v0", **arguments)
    env = gym.make("NB101Editor-v0", **arguments)
    env.reset(seed=1)
    for action in (1, 1, 1):
        seen, *_, info = env.step(action)
    np.testing.assert_array_equal(seen["adjacency"][np.triu_indices(7, 1)], info["choices"][:21])
    assert (seen["operations"].sum(1) == 1).all()
    agent = "ppo" if reduction == "editor" else "reinforce"
    assert search("NB101Editor-v0", agent, proposals=40, env_kwargs=arguments).proposals == 40
    with pytest.raises(ArgumentError, match="needs a space of graphs"):
        gym.make("CountSeq-v0", reduction=reduction, observation="graph")
