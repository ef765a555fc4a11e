"""Metrics that are known without training, TransNAS, path encodings and bananas."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import spearmanr

import nas_gym
import samples
from nas_agents import make_agent
from nas_benchmarks import compare, search
from nas_benchmarks.testing import check_agent
from nas_gym import ArgumentError, Int, Objective
from nas_gym.nb101 import encode
from nas_gym.tasks import nb201, transnas


@pytest.fixture
def downloads(reference):
    return str(reference / "data/downloads")


@pytest.mark.parametrize("agent", ["random", "evolution", "reinforce", "bayes", "meta-rl", "nsga2"])
def test_a_limit_on_a_known_metric_costs_nothing(agent, benchmarks):
    arguments = {"data": benchmarks, "known": "parameters", "limit": "parameters<=5e5"}
    record = search("NB201-v0", agent, env_kwargs=arguments, queries=20)
    assert record.queries == 20
    assert (record.metrics["parameters"] <= 5e5).all()
    assert record.protocol["known"] == "parameters"
    assert record.regret >= 0
    assert agent != "random" or record.proposals <= 21


def test_an_objectives_functions_are_known_and_rule_things_out():
    trained = []
    task = Objective(
        {"width": Int(1, 99), "kind": ["a", "b"]},
        lambda width, kind: trained.append(width) or width,
        known={"size": lambda width: 2 * width},
    )
    assert gym.make(task.spec).unwrapped.known([[4, 0], [9, 1]]).tolist() == [[10], [20]]
    record = search(task, "bayes", env_kwargs={"limit": "size<=30"}, queries=10, workers=0)
    assert max(trained) == record.score == 15
    searcher = make_agent("random").start(gym.make(task.spec, limit="size<=30"))
    searcher.tell(proposal := searcher.ask(), score=1)
    assert searcher.record().metrics["size"] == [2 * proposal.values["width"]]


def test_what_training_gives_can_never_be_known(benchmarks, tmp_path):
    header = ("width", "epoch", "score", "held", "seconds", "size", "train_loss")
    rows = [(w, e, w + e, w, w * e, 3 * w, 1 / e) for w in range(1, 5) for e in (1, 2)]
    samples.write_csv(tmp_path / "t.csv", [header, *rows])
    table = {"data": tmp_path / "t.csv", "choices": "width", "fidelity": "epoch"}
    table |= {"test": "held", "cost": "seconds"}
    assert gym.make("NASTable-v0", known="size", **table).unwrapped.known([3]) == [12]
    for name in "score", "held", "seconds", "train_loss":
        with pytest.raises(ArgumentError, match=r"cannot be known|must not name"):
            gym.make("NASTable-v0", known=name, **table)
    for name in "score", "test", "cost":
        with pytest.raises(ArgumentError, match="cannot be known"):
            gym.make("NB201-v0", data=benchmarks, known=name)
        with pytest.raises(ArgumentError, match="known must be"):
            Objective({"x": [1]}, lambda x: x, known={name: lambda x: x})
    with pytest.raises(ArgumentError, match="no architecture meets"):
        gym.make("NB201-v0", data=benchmarks, known="flops", limit="flops<1")
    assert not gym.make("NB201-v0", data=benchmarks).unwrapped.problem.known


@pytest.mark.parametrize("observation", ["known", "graph"])
def test_nb201s_further_observations(observation, benchmarks):
    arguments = {"data": benchmarks, "reduction": "editor", "start": "zero", "known": "flops"}
    env = gym.make("NB201-v0", observation=observation, **arguments).unwrapped
    check_env(env, skip_render_check=True)
    before, _ = env.reset(seed=0)
    after = env.step(3)[0]  # A 3 by 3 convolution on the first edge.
    if observation == "known":
        assert before[-1] < 0.1 < after[-1]
    else:
        assert after["operations"].argmax(1).tolist() == [5, 3, 0, 0, 0, 0, 0, 6]
        assert np.flatnonzero(after["adjacency"][1]).tolist() == [3, 5]


def test_the_proxies_flops_and_short_schedule_are_the_sources(downloads):
    env = gym.make("NB201-v0", data=downloads, known="synflow,logsynflow,naswot,flops").unwrapped
    values = env.known(list(map(nb201.from_index, range(nb201.CELLS))))
    tests = nb201.test_accuracies("cifar10", downloads)
    found = [spearmanr(column, tests, nan_policy="omit")[0] for column in values.T[:3]]
    assert found == pytest.approx([0.769, 0.826, 0.785], abs=0.001)
    assert values[0, 3] == 15_647_370
    short = gym.make("NB201-v0", data=downloads, epochs=12).unwrapped.episodes.task
    assert (short.optimum, short.mean_cost) == pytest.approx((84.892, 109.7), abs=0.05)


def test_bayes_gains_from_proxies(downloads):
    def regret(**arguments):
        arguments |= {"data": downloads, "dataset": "imagenet"}
        results = compare("NB201-v0", ["bayes"], seeds=15, queries=6, env_kwargs=arguments)
        return np.mean([record.regret for record in results.records["bayes"]])

    assert regret(known="synflow,logsynflow,naswot") < 0.6 * regret()


def test_to_torch_builds_any_architecture(benchmarks, data):
    env = gym.make("NB201-v0", data=benchmarks, dataset="cifar100", known="parameters")
    cell = gym.make("NB101Bandit-v0", data=data, known="parameters")
    chain = encode(np.eye(3, k=1, dtype=int), ["input", "conv3x3-bn-relu", "output"])
    for made, choices in (env, [3, 3, 3, 1, 3, 2]), (cell, chain):
        size = sum(w.numel() for w in nas_gym.to_torch(made, choices=choices).parameters())
        assert size > 10**5
        assert made is cell or size == made.unwrapped.known(choices)[0]
    with pytest.raises(ArgumentError, match="each choice"):
        nas_gym.to_torch(env, choices=[5] * 6)


@pytest.mark.parametrize(("space", "count"), [("micro", 4096), ("macro", 3255)])
def test_transnas_has_every_network_of_the_source(space, count, downloads):
    env = gym.make("TransNAS-v0", space=space, dataset="room_layout", data=downloads)
    task = env.unwrapped.episodes.task
    choices, scores = task.listing()
    ours = {task.notation(row, task.protocol): s for row, s in zip(choices, scores, strict=True)}
    with open(f"{downloads}/transnas-{space}-room_layout.json") as file:  # noqa: PTH123
        assert ours == dict(json.load(file))
    assert len(ours) == count


def test_transnas_enters_both_learning_environments(benchmarks):
    arguments = {"space": "macro", "data": benchmarks}
    old = gym.make("LearnToSearch-v0", env="TransNAS-v0", env_kwargs=arguments).unwrapped
    new = gym.make("LearnToSearch-v1", tasks=[("TransNAS-v0", arguments)]).unwrapped
    assert len(old.sources) == len(new.sources) == len(transnas.DATASETS)
    new.reset(seed=0)
    assert all(new.step(0)[-1]["valid"] for _ in range(9))
    assert search("TransNAS-v0", "random", env_kwargs=arguments, queries=5).test is None


def test_path_encodings(benchmarks, data):
    space = gym.make("NB201-v0", data=benchmarks).unwrapped.search_space
    # Two of the four ways are whole: a skip, and a 3 by 3 convolution before a pooling.
    assert np.flatnonzero(space.paths(np.array([[3, 0, 2, 1, 4, 0]]))).tolist() == [0, 18]
    space = gym.make("NB101Bandit-v0", data=data).unwrapped.search_space
    matrix = [[0, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    cell = encode(matrix, ["input", "conv1x1-bn-relu", "maxpool3x3", "output"])
    paths = space.paths(cell[None])
    assert (paths.shape, np.flatnonzero(paths).tolist()) == ((1, 364), [0, 3, 9])


def test_bananas_keeps_the_contract_and_beats_random_search():
    check_agent(make_agent("bananas", epochs=2))
    agents = ["bananas", "random"]
    results = compare("Generated-v0", agents, seeds=4, queries=80, env_kwargs={"dataset": 3})
    ours, random = (np.mean([r.regret for r in records]) for records in results.records.values())
    assert ours < 0.7 * random


def exported(tmp_path, columns, **arguments):
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    task = gym.make("NASTable-v0", data=tmp_path / "t.csv", **arguments).unwrapped.episodes.task
    return dict(task.space.choices), sorted(task.listing()[1])


def test_no_unfinished_trial_of_an_export_counts(tmp_path):
    scores = {"score": [1, 2, 3, 4]}
    ax = {"trial_index": range(4), "arm_name": list("abcd"), "generation_node": "Sobol"}
    for last in "EARLY_STOPPED", "ABANDONED", "A_NEW_WORD":
        columns = ax | {"trial_status": ["COMPLETED"] * 3 + [last], "width": [1, 2, 3, 4]}
        assert exported(tmp_path, columns | scores) == ({"width": [1, 2, 3]}, [1, 2, 3])


def test_the_quirks_of_exports(tmp_path):
    halving = {"n_resources": [1, 1, 3], "param_trees": [1, 1, 3], "param_depth": [1, 2, 2]}
    halving |= {"mean_test_score": [0.1, 0.2, 0.3]}
    choices, _ = exported(tmp_path, halving, score="mean_test_score", fidelity="n_resources")
    assert list(choices) == ["param_depth", "fidelity"]
    guarded = {"depth": ["'-1", "4"], "neg_mse": ["'-0.5", "'-0.25"]}
    assert exported(tmp_path, guarded, score="neg_mse") == ({"depth": [-1, 4]}, [-0.5, -0.25])
