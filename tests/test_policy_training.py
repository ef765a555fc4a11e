"""A policy is judged as it was trained: frozen, with its memory, and under its wrappers."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from torch import nn

from nas_agents import PolicyAgent
from nas_benchmarks import compare, search
from nas_gym import ArgumentError
from nas_gym.sb3 import CandidatePolicy, SearchVecEnv

pytestmark = pytest.mark.usefixtures("no_report")
V1 = "LearnToSearch-v1"
CORA = {"dataset": "cora"}
ON_CORA = {"tasks": [("NBGraph-v0", CORA)], "queries": 6}
SMALL = {"n_steps": 6, "batch_size": 12, "n_epochs": 1, "seed": 0}


def single(**arguments):
    return gym.make(V1, **ON_CORA, **arguments)


def native(**arguments):
    return gym.make_vec(V1, 2, **ON_CORA, **arguments)


def searched(agent, seed=0):
    return search("NBGraph-v0", agent, env_kwargs=CORA, queries=6, seed=seed)


def tried(agent, seed=0):
    return np.array(searched(agent, seed).history["choices"]).tolist()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.BatchNorm1d(48), nn.Dropout(0.7), nn.Linear(13, 1))

    def forward(self, seen):
        self.last = self.layers(torch.as_tensor(seen))
        return self.last[..., 0].argmax(1)


class Holder:
    def __init__(self, network):
        self.networks = {"actor": network}

    def act(self, seen):
        return self.networks["actor"](seen)


HOLDERS = {
    "module": lambda network: network,
    "method": lambda network: network.forward,
    "closure": lambda network: lambda seen: network(seen),
    "global": lambda network: eval("lambda seen: network(seen)", {"network": network}),
    "partial": lambda network: partial(Network.forward, network),
    "object": lambda network: Holder(network).act,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_network_is_copied_in_evaluation_mode(holder):
    network = Network()
    network.eval()(torch.zeros(1, 48, 13))  # It now holds a part of a graph.
    agent = PolicyAgent(HOLDERS[holder](network.train()), single())
    assert network.training
    network.layers[2].weight.data *= -1
    right = PolicyAgent(Network().eval(), single())
    assert tried(agent) == tried(right) != tried(PolicyAgent(network, single()))
    assert searched(agent).settings == searched(right).settings


def test_a_parametrised_network_is_copied_and_one_with_an_open_file_is_refused(tmp_path):
    network = Network()
    nn.utils.parametrizations.weight_norm(network.layers[2])
    assert tried(PolicyAgent(network, single())) == tried(PolicyAgent(Network(), single()))
    with (tmp_path / "log").open("w") as network.log, pytest.raises(ArgumentError, match="copied"):
        PolicyAgent(network, single())


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning", "ignore:torch.as_tensor")
def test_a_traced_network_is_taken():
    traced = torch.jit.trace(Network().eval(), torch.zeros(1, 48, 13))
    assert tried(PolicyAgent(traced, single())) == tried(PolicyAgent(Network(), single()))


def counting(seen, state, episode_start):
    assert episode_start == (state is None)
    return [state or 0], (state or 0) + 1


class Counting(nn.Module):
    count = -1

    def forward(self, seen):
        self.count += 1
        return torch.tensor([self.count])


@pytest.mark.parametrize("policy", [counting, Counting()], ids=["state", "attribute"])
def test_each_search_has_a_memory_of_its_own(policy):
    agents = {"it": PolicyAgent(policy, single())}
    results = compare("NBGraph-v0", agents, env_kwargs=CORA, queries=6, seeds=3, keep="evaluations")
    for seed, record in enumerate(results.records["it"]):
        env = single(trial_info=True)
        env.reset(seed=seed)
        right = [env.step(action)[-1]["choices"] for action in range(6)]
        np.testing.assert_array_equal(record.history["choices"], right)


def test_a_memory_ends_with_each_episode_of_v0():
    env = gym.make("LearnToSearch-v0", datasets=["cora"], queries=3)
    env.action_space.seed(0)
    states = []

    def policy(seen, state):
        states.append(state)
        return env.action_space.sample()[None], (state or 0) + 1

    search("NBGraph-v0", PolicyAgent(policy, env), proposals=6)
    assert states == [None, 1, 2] * 2


def test_a_recurrent_model_acts_as_it_does_in_its_environment():
    envs = SearchVecEnv(native(trial_info=True))
    model = RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 8}, **SMALL)
    model.policy.lstm_actor.weight_hh_l0.data *= 30  # So that its memory decides.
    envs.seed(0)
    seen = envs.reset()
    state = None
    right = []
    for _ in range(6):
        actions, state = model.predict(seen, state, deterministic=True)
        seen, _, _, infos = envs.step(actions)
        right.append(infos[0]["choices"].tolist())
    assert tried(PolicyAgent(model, envs)) == right


class Doubled(gym.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


def dummy(wrap, **arguments):
    return vec_env.DummyVecEnv([lambda: Monitor(wrap(single(**arguments)))])


def rescaled(env, library=wrappers):
    return library.RescaleObservation(env, np.float32(-1), np.float32(1))


EDITOR = {"reduction": "editor"}
WRAPPED = {
    "own": lambda: dummy(lambda env: wrappers.NormalizeReward(Doubled(env))),
    "flat": lambda: dummy(wrappers.FlattenObservation, **EDITOR),
    "frames": lambda: dummy(lambda env: wrappers.FrameStackObservation(rescaled(env), 3)),
    "normalised": lambda: dummy(wrappers.NormalizeObservation),
    "sb3": lambda: vec_env.VecFrameStack(vec_env.VecNormalize(SearchVecEnv(native())), 3, "first"),
    "sb3 editor": lambda: vec_env.VecNormalize(
        vec_env.VecFrameStack(SearchVecEnv(native(**EDITOR)), 2)
    ),
    "key": lambda: vec_env.VecExtractDictObs(SearchVecEnv(native(**EDITOR)), "trials"),
}


def first_row(seen):
    return {key: each[:1] for key, each in seen.items()} if isinstance(seen, dict) else seen[:1]


def watching(seen):
    return lambda observations: seen.append(observations) or [0]


@pytest.mark.parametrize("name", WRAPPED)
def test_a_policy_sees_a_search_through_its_wrappers(name):
    envs = WRAPPED[name]()
    zeros = np.zeros(envs.num_envs, int)
    envs.seed(9)
    envs.reset()
    for _ in range(4):  # They learn their statistics, and are left in the middle of an episode.
        envs.step(zeros)
    in_search = []
    searched(PolicyAgent(watching(in_search), envs))
    if normaliser := vec_env.unwrap_vec_normalize(envs):
        normaliser.training = False
    if name == "normalised":
        envs.envs[0].set_wrapper_attr("update_running_mean", False)
    envs.seed(0)
    np.testing.assert_equal(in_search[0], first_row(envs.reset()))
    for seen in in_search[1:]:
        np.testing.assert_equal(seen, first_row(envs.step(zeros)[0]))
    assert len(in_search) == 6


def test_a_policy_sees_a_search_through_gymnasiums_vector_wrappers():
    envs = rescaled(native(autoreset_mode="NextStep"), wrappers.vector)
    envs = wrappers.vector.NormalizeObservation(wrappers.vector.RecordEpisodeStatistics(envs))
    envs.reset(seed=9)
    in_search = []
    before = searched(PolicyAgent(watching(in_search), envs))
    envs.update_running_mean = False
    in_env = [envs.reset(seed=0)[0], *(envs.step(np.zeros(2, int))[0] for _ in range(5))]
    np.testing.assert_equal(in_search, [seen[:1] for seen in in_env])
    envs.obs_rms.update(in_env[-1])
    after = searched(PolicyAgent(watching([]), envs))
    assert after.settings["trained_checksum"] != before.settings["trained_checksum"]


class ShowsReward(gym.Wrapper):
    def step(self, action):
        observation, reward, *others = self.env.step(action)
        return observation + reward, reward, *others


class Peeks(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + self.unwrapped.candidate_scores()[:, None]


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (ShowsReward, "cannot apply the wrapper ShowsReward"),
        (partial(wrappers.StickyAction, repeat_action_probability=0.5), "wrapper StickyAction"),
        (partial(ActionMasker, action_mask_fn=print), "wrapper ActionMasker"),
        (Peeks, "Peeks reads candidate_scores"),
    ],
)
def test_a_wrapper_that_cannot_be_applied_is_refused(wrap, message):
    with pytest.raises(ArgumentError, match=message):
        searched(PolicyAgent(watching([]), wrap(single())))


def test_an_environment_that_lacks_the_models_wrappers_is_refused(tmp_path):
    envs = SearchVecEnv(native())
    normalised = vec_env.VecNormalize(envs)
    model = PPO(CandidatePolicy, normalised, **SMALL).learn(12)
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model")
    assert tried(PolicyAgent(loaded, normalised)) == tried(PolicyAgent(model, model.get_env()))
    for each in (model, loaded):
        with pytest.raises(ArgumentError, match="trained under VecNormalize"):
            PolicyAgent(each, envs)
    with pytest.raises(ArgumentError, match="other observations"):
        PolicyAgent(PPO(CandidatePolicy, rescaled(single())), envs)
    rewards_only = PPO(CandidatePolicy, vec_env.VecNormalize(envs, norm_obs=False), **SMALL)
    assert "trained_under" not in searched(PolicyAgent(rewards_only, envs)).settings


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "vector",
    [
        partial(gym.vector.AsyncVectorEnv, context="fork"),
        partial(vec_env.SubprocVecEnv, start_method="fork"),
    ],
    ids=["gymnasium", "sb3"],
)
def test_environments_may_be_in_subprocesses(vector):
    envs = vector([lambda: gym.make(V1, queries=6), lambda: Monitor(single())])
    agent = PolicyAgent(watching([]), envs)
    envs.close()
    assert searched(agent).settings["trained_on_this"] is True
    with pytest.raises(ArgumentError, match="closed"):
        PolicyAgent(watching([]), envs)
    envs = vector([lambda: Doubled(single())])
    with pytest.raises(ArgumentError, match="the wrapper Doubled out of a subprocess"):
        PolicyAgent(watching([]), envs)
    envs.close()


def test_another_space_of_one_data_set_is_held_out(arguments):
    given = arguments("TransNAS-v0") | {"dataset": "jigsaw"}
    env = gym.make(V1, tasks=[("TransNAS-v0", given | {"space": "micro"})])
    agent = PolicyAgent(watching([]), env)
    for space in ("micro", "macro"):
        record = search("TransNAS-v0", agent, env_kwargs=given | {"space": space}, queries=2)
        assert record.settings["trained_on_this"] is (space == "micro")
