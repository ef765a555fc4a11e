"""meta-rl, PolicyAgent, cross_validate, and the baselines whose defaults follow the budget."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

from nas_agents import PolicyAgent, make_agent
from nas_agents.meta.network import FILE, Network
from nas_agents.meta.training import _Actor
from nas_agents.meta.weights import SHIPPED
from nas_benchmarks import compare, cross_validate, load_results, resume, search, suite, train
from nas_benchmarks.testing import check_agent
from nas_gym import ArgumentError, DataError, Float, Int, Objective
from nas_gym.meta.edits import FIRST_EDIT, UNIFORM
from nas_gym.meta.history import MAX_EDITS
from nas_gym.sb3 import CandidatePolicy, SearchVecEnv
from nas_gym.space import Space
from nas_gym.task import LookupTask

pytestmark = pytest.mark.usefixtures("no_report")
V0, V1 = "LearnToSearch-v0", "LearnToSearch-v1"
CORA = {"dataset": "cora"}


def watching(seen):
    def policy(observations):
        seen.append(observations)
        features = observations["candidates"] if isinstance(observations, dict) else observations
        return features[..., 0].argmax(1)

    return policy


@pytest.mark.parametrize("observation", ["features", "trials"])
def test_a_policy_sees_in_a_search_what_it_saw_in_v1(observation):
    env = gym.make(V1, tasks=[("NBGraph-v0", CORA)], queries=20, observation=observation)
    in_search, in_env = [], []
    search("NBGraph-v0", PolicyAgent(watching(in_search), env), env_kwargs=CORA, queries=20, seed=4)
    seen, _ = env.reset(seed=4)
    for _ in range(20):
        batch = {k: v[None] for k, v in seen.items()} if observation == "trials" else seen[None]
        seen = env.step(watching(in_env)(batch)[0])[0]
    np.testing.assert_equal(in_search, in_env)


BENT = Space({"a": [8, 1, 4], "b": list("pqrs"), "c": Int(1, 40)}, {"c": {"b": ["p", "q"]}})


class Bent(LookupTask):
    """A loss, whose rewards are not in proportion to its scores."""

    space = BENT
    minimise = True
    tail = 0.5

    def evaluate(self, choices, keys, streams, score, cost):
        score[:] = np.exp(np.sin(self.space.canonical(choices) + np.arange(3)).sum(1))
        cost[:] = 1


@pytest.mark.parametrize("task", [("NBGraph-v0", CORA), (Bent, {})], ids=["cora", "bent"])
def test_a_policy_sees_in_a_search_what_it_saw_in_the_editor(task):
    def acting(seen):
        generator = np.random.default_rng(0)

        def policy(observations, action_masks):
            seen.append((observations, action_masks))
            return (generator.random(action_masks.shape) * action_masks).argmax(1)

        return policy

    envs = gym.make_vec(V1, 1, tasks=[task], queries=70, reduction="editor")
    in_search, in_env = [], []
    search(task[0], PolicyAgent(acting(in_search), envs), env_kwargs=task[1], queries=70, seed=4)
    policy = acting(in_env)
    seen, _ = envs.reset(seed=4)
    ended = False
    while not ended:
        seen, _, ended, _, _ = envs.step(policy(seen, envs.action_masks()))
    np.testing.assert_equal(in_search, in_env)
    assert in_search[0][1].dtype == bool


def test_maskable_ppo_trains_in_the_editor_and_is_given_its_masks():
    envs = SearchVecEnv(gym.make_vec(V1, 2, queries=3, reduction="editor"))
    small = {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "policy_kwargs": {"net_arch": []}}
    model = MaskablePPO("MultiInputPolicy", envs, seed=0, **small).learn(32)
    assert model.rollout_buffer.action_masks.sum(-1).min() == 1  # Before the first trial.
    with torch.no_grad():
        model.policy.action_net.bias[UNIFORM] = -30
        model.policy.action_net.bias[FIRST_EDIT + MAX_EDITS :] = 30
    record = search("NBGraph-v0", PolicyAgent(model, envs), queries=10)
    assert record.settings["deterministic"] is False
    tried = np.array(record.history["choices"])
    distances = [(tried[:k] != tried[k]).sum(1).min() for k in range(1, 10)]
    assert np.median(distances) == 1


def test_a_policy_sees_in_a_search_what_it_saw_in_v0_and_keeps_to_that_space():
    env = gym.make(V0, datasets=["cora"], queries=6)
    env.action_space.seed(0)
    actions, in_search = [env.action_space.sample() for _ in range(6)], []

    def policy(observations):
        in_search.append(observations[0])
        return actions[len(in_search) - 1][None]

    search("NBGraph-v0", PolicyAgent(policy, env), env_kwargs=CORA, proposals=6)
    in_env = [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions[:5])]
    np.testing.assert_array_equal(in_search, in_env)
    with pytest.raises(ArgumentError, match="only the space that it was trained in"):
        search("CountSeq-v0", PolicyAgent(policy, env), queries=5)


def test_a_model_is_checksummed_marked_and_resumed(tmp_path):
    envs = SearchVecEnv(gym.make_vec(V1, 4, tasks=[("NBGraph-v0", CORA)], queries=8))
    model = PPO(CandidatePolicy, envs, n_steps=8, batch_size=32, n_epochs=1, seed=0)
    before = PolicyAgent(model, envs)
    model.learn(32).save(tmp_path / "model")
    after = PolicyAgent(PPO.load(tmp_path / "model"), envs)
    check_agent(after)
    benchmarks = [("NBGraph-v0", {"dataset": "cora,cs"})]
    suite(benchmarks, {"mine": after}, seeds=2, queries=5, out=tmp_path / "run")
    found = [records[0] for records in load_results(tmp_path / "run").records.values()]
    assert [record.settings["trained_on_this"] for record in found] == [True, False]
    old = search("NBGraph-v0", before, queries=5)
    assert old.settings["trained_checksum"] != found[0].settings["trained_checksum"]
    with pytest.raises(ArgumentError, match="checksum"):
        resume(tmp_path / "run", agents={"mine": before}, queries=7)
    longer = resume(tmp_path / "run", agents={"mine": after}, queries=7)
    assert {record.queries for records in longer.records.values() for record in records} == {7}


def test_the_candidate_policy_does_not_depend_on_the_order_of_the_candidates():
    env = gym.make(V1)
    policy = PPO(CandidatePolicy, env, seed=0).policy
    env.reset(seed=0)
    seen = torch.tensor([env.step(k)[0] for k in range(5)][-1], device=policy.device)[None]
    forwards, backwards = (
        policy.get_distribution(x).distribution.probs for x in (seen, seen.flip(1))
    )
    torch.testing.assert_close(forwards, backwards.flip(1))
    assert forwards.std() > 1e-4


def test_the_candidate_policy_has_the_layers_that_are_asked_for(tmp_path):
    def built(**arguments):
        return PPO(CandidatePolicy, gym.make(V1), policy_kwargs=arguments).policy

    def layers(network):
        return [getattr(layer, "out_features", type(layer)) for layer in network]

    relu, tanh = torch.nn.ReLU, torch.nn.Tanh
    assert layers(built().mlp_extractor.actor) == [32, relu, 32, relu, 1]
    assert layers(built(hidden=5).mlp_extractor.critic) == [5, relu, 5, relu]
    built(net_arch={"pi": [7], "vf": [3, 4]}, activation_fn=tanh).save(tmp_path / "policy")
    networks = CandidatePolicy.load(tmp_path / "policy").mlp_extractor
    assert (layers(networks.actor), layers(networks.critic)) == ([7, tanh, 1], [3, tanh, 4, tanh])
    with pytest.raises(ArgumentError, match="not both"):
        built(net_arch=[7], hidden=5)


@pytest.mark.parametrize("actions", [np.array([48]), np.array([0.5]), 3], ids=str)
def test_a_wrong_action_is_refused(actions):
    with pytest.raises(ArgumentError, match="the policy's actions must be integers below 48"):
        search("NBGraph-v0", PolicyAgent(lambda _: actions, gym.make(V1)), queries=5)


def test_no_fold_is_judged_on_what_it_trained_on():
    given = []

    def make(tasks):
        given.append([arguments["dataset"] for _, arguments in tasks])
        return {"mine": PolicyAgent(watching([]), gym.make(V1, tasks=tasks))}

    benchmarks = [("NBGraph-v0", {"dataset": "cora,cs,photo"})]
    results = cross_validate(make, benchmarks, ["random"], folds=2, seeds=2, queries=5)
    assert given == [["cs"], ["cora", "photo"]]
    mine = [each[0] for each in results.records.values() if each[0].agent == "mine"]
    assert [record.settings["trained_on_this"] for record in mine] == [False] * 3


def test_the_kernel_picks_what_the_trained_network_does():
    torch.manual_seed(0)
    actor, features = _Actor(), torch.rand(50, 21, 13)
    picked = actor.network(0)(features.numpy(), np.ones(50, bool))
    np.testing.assert_array_equal(picked, actor(features)[0].argmax(1))


def test_meta_rl_trains_into_a_folder_that_it_reads(tmp_path):
    train("Generated-v0", "meta-rl", steps=1, out=tmp_path / "w")
    ours, shipped = (
        search("NBGraph-v0", make_agent("meta-rl", **settings), queries=20)
        for settings in ({"weights": str(tmp_path / "w")}, {})
    )
    assert ours.settings["trained_checksum"] != shipped.settings["trained_checksum"]
    stored = json.loads((SHIPPED / FILE.name).read_text())
    for change, message in (({"format": 2}, "has format 2"), ({"last": [1]}, "is damaged")):
        (tmp_path / "w" / FILE.name).write_text(json.dumps(stored | change))
        with pytest.raises(DataError, match=message):
            Network.load(tmp_path / "w")


def mean_regrets(agents, **options):
    benchmarks = [("Generated-v0", {"dataset": number}) for number in range(100, 104)]
    means = dict.fromkeys(agents, 0.0)
    for records in suite(benchmarks, agents, **options).records.values():
        means[records[0].agent] += np.mean([record.regret for record in records])
    return means


def test_meta_rl_is_far_ahead_of_evolution():
    means = mean_regrets(["meta-rl", "evolution"], seeds=20, queries=50)
    assert means["meta-rl"] < 0.5 * means["evolution"]


@pytest.mark.parametrize("name", ["reinforce", "pqt", "ppo"])
def test_a_baseline_uses_the_order_of_ranges(name):
    choices = {f"x{k}": Float(0, 1) for k in range(5)}
    bowl = Objective(choices, lambda **x: sum((v - 0.7) ** 2 for v in x.values()), minimise=True)
    results = compare(bowl, [name, "random"], seeds=2, queries=100, keep="evaluations", workers=0)
    ours, random = (
        np.mean([record.history["score"][-30:] for record in records])
        for records in results.records.values()
    )
    assert ours < 0.6 * random


def test_a_longer_budget_lowers_the_learning_rate():
    short, long = (search("NBGraph-v0", "reinforce", proposals=n) for n in (100, 400))
    assert (short.settings["learning_rate"], long.settings["learning_rate"]) == (0.6, 0.3)
