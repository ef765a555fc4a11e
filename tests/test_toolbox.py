"""Other people's code on our environments: Stable-Baselines3, Gymnasium's tools and Minari."""

from functools import partial

import gymnasium as gym
import minari
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from nas_gym import ArgumentError
from nas_gym.generated.task import GeneratedTask
from nas_gym.sb3 import SearchVecEnv, StopOnSearchEnd, make_search_vec_env
from nas_gym.wrappers import wrap_search

ON_POLICY = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
ALGORITHMS = {
    "PPO": partial(PPO, "MlpPolicy", **ON_POLICY),
    "A2C": partial(A2C, "MlpPolicy"),
    "DQN": partial(DQN, "MlpPolicy", learning_starts=8, buffer_size=500),
    "MaskablePPO": partial(MaskablePPO, "MlpPolicy", **ON_POLICY),
    "RecurrentPPO": partial(
        RecurrentPPO, "MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8}, **ON_POLICY
    ),
}


def quiet(algorithm, envs):
    model = ALGORITHMS[algorithm](env=envs, seed=0, device="cpu")
    model.set_logger(Logger(None, []))
    return model


def train_all(envs):
    refused = {"Box": ("DQN", "MaskablePPO"), "MultiDiscrete": ("DQN",), "Discrete": ()}
    for algorithm in ALGORITHMS:
        if algorithm not in refused[type(envs.action_space).__name__]:
            model = quiet(algorithm, envs)
            before = model.policy.parameters_to_vector()
            after = model.learn(32).policy.parameters_to_vector()
            assert np.isfinite(after).all()
            assert (after != before).any(), algorithm
    envs.close()


def test_every_algorithm_trains(each_task):
    env_id, arguments = each_task
    train_all(make_vec_env(env_id, 2, env_kwargs=arguments, wrapper_class=wrap_search))


def test_every_algorithm_trains_in_subprocesses(data):
    options = {"vec_env_cls": SubprocVecEnv, "wrapper_class": wrap_search}
    train_all(make_vec_env("nas_gym:NB101Editor-v0", 2, env_kwargs={"data": data}, **options))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_parallel_episodes_share_one_search(algorithm):
    arguments = {"n": 3, "reduction": "editor", "horizon": 2}
    envs = VecMonitor(make_search_vec_env("CountSeq-v0", 8, arguments, queries=20))
    model = quiet(algorithm, envs).learn(10_000, callback=StopOnSearchEnd())
    record = envs.search.record()
    assert (record.stop, record.queries, record.cost) == ("budget", 20, 20)
    assert len(np.unique(record.history["choices"], axis=0)) == 20
    assert 2 * record.proposals <= model.num_timesteps < 2 * (record.proposals + 8)


@pytest.mark.parametrize("reduction", ["candidates", "editor"])
@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("options", [{"dataset": 3}, [{"dataset": 3}, {}]], ids=["all", "each"])
def test_the_adapter_does_what_a_dummy_vector_does(reduction, copy, options):
    def played(envs):
        envs.seed(1)
        envs.set_options(options)
        steps = [envs.reset(), *(envs.step(np.zeros(2, int)) for _ in range(7))]
        for *_, infos in steps[1:]:
            for info in infos:
                info.get("episode", {}).pop("t", None)
                info.setdefault("TimeLimit.truncated", False)
                if "episode" in info:
                    info["episode"]["r"] = round(info["episode"]["r"], 6)
        return steps

    arguments = {"reduction": reduction, "queries": 3, "trial_info": True}
    right = played(DummyVecEnv([lambda: Monitor(gym.make("LearnToSearch-v1", **arguments))] * 2))
    envs = gym.make_vec("LearnToSearch-v1", 2, copy=copy, **arguments)
    np.testing.assert_equal(played(SearchVecEnv(envs)), right)
    recorded = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    np.testing.assert_equal(played(SearchVecEnv(recorded)), right)


def test_the_callback_stops_a_stuck_search():
    env = wrap_search(gym.make("CountSeq-v0", n=1), patience=5)
    assert quiet("A2C", env).learn(1000, callback=StopOnSearchEnd()).num_timesteps == 6
    assert env.search.record().stop == "stuck"
    bare = DummyVecEnv([lambda: gym.make("CountSeq-v0")])
    with pytest.raises(ArgumentError, match="wrap_search"):
        quiet("A2C", bare).learn(10, callback=StopOnSearchEnd())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("mode", "options"),
    [("sync", {}), ("async", {"context": "fork"}), ("async", {"context": "spawn"})],
)
def test_every_vector_mode_gives_the_native_episodes(data, mode, options):
    options = {"autoreset_mode": "SameStep", **options}
    native = gym.make_vec("NB101Editor-v0", 2, data=data)
    other = gym.make_vec("nas_gym:NB101Editor-v0", 2, mode, options, [wrap_search], data=data)
    np.testing.assert_array_equal(native.reset(seed=3)[0], other.reset(seed=3)[0])
    native.action_space.seed(0)
    for _ in range(40):
        actions = native.action_space.sample()
        np.testing.assert_equal(native.step(actions)[:4], other.step(actions)[:4])
    other.close()


def test_statistics_and_normalised_rewards():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("CountSeq-v0", n=2, reduction="sequence"))
    env = wrap_search(gym.wrappers.NormalizeReward(env))
    env.reset(seed=0)
    env.step(0)
    _, reward, _, _, info = env.step(1)
    assert (info["episode"]["r"], info["episode"]["l"], env.search.record().score) == (1, 2, 1)
    assert reward != 1

    envs = gym.wrappers.vector.RecordEpisodeStatistics(wrap_search(gym.make_vec("CountSeq-v0", 2)))
    envs.reset(seed=0)
    for _ in range(3):
        _, rewards, _, _, info = envs.step(np.tile(np.arange(20), (2, 1)))
        assert info["episode"]["r"].tolist() == rewards.tolist() == [1, 1]


def test_a_video_is_recorded(data, tmp_path):
    env = gym.make("NB101Editor-v0", data=data, horizon=3, render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"), disable_logger=True)
    env.reset(seed=0)
    for action in (1, 3, 5):
        env.step(action)
    env.close()
    (video,) = tmp_path.rglob("*.mp4")
    assert video.stat().st_size > 2000


# Both are Minari's own: about authors left unnamed, and a folder that it leaves to the collector.
with_minari = pytest.mark.filterwarnings(
    "ignore:.*is set to None:UserWarning", "ignore:Implicitly cleaning up:ResourceWarning"
)


@with_minari
@pytest.mark.parametrize("reduction", ["bandit", "editor"])
def test_minari_collects_a_search(reduction, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    wrapped = wrap_search(gym.make("CountSeq-v0", n=5, reduction=reduction), proposals=4)
    env = minari.DataCollector(wrapped, record_infos=True)
    env.action_space.seed(0)
    while not wrapped.search.stopped:
        env.reset()
        while not env.step(env.action_space.sample())[2]:
            pass
    dataset = env.create_dataset("count-v0")
    rewards = [episode.rewards[-1] for episode in dataset.iterate_episodes()]
    assert (len(rewards), max(rewards)) == (4, wrapped.search.record().score)
    assert dataset.recover_environment().search.record().protocol["budget"] == {"proposals": 4}
    env.close()


@with_minari
@pytest.mark.parametrize("reduction", ["candidates", "editor"])
def test_minari_stores_searches_that_can_be_split_and_relabelled(reduction, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    tasks = [("NBGraph-v0", {"dataset": "cora"}), "Generated-v0"]
    env = gym.make("LearnToSearch-v1", tasks=tasks, queries=3, reduction=reduction, trial_info=True)
    env = minari.DataCollector(env, record_infos=True)
    env.action_space.seed(0)
    for seed in range(4):
        env.reset(seed=seed, options={"task": seed % 2})
        while not env.step(env.action_space.sample())[2]:
            pass
    dataset = env.create_dataset("searches-v0")
    generated = dataset.filter_episodes(lambda episode: episode.infos["task"][0] == 1)
    assert [episode.id for episode in generated] == [1, 3]
    for episode in generated:
        infos = episode.infos
        task = GeneratedTask(infos["dataset"][0])
        choices = infos["choices"][infos["evaluated"], : len(task.space.sizes)]
        assert len(choices) == 3
        np.testing.assert_array_equal(task.mean_scores(choices), infos["score"][infos["evaluated"]])
    assert dataset.recover_environment().unwrapped.terms == env.unwrapped.terms
    env.close()
