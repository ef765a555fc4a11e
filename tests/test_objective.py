"""A user's own task, and ask and tell."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import objectives
from nas_agents import AGENTS, make_agent
from nas_benchmarks import compare, search
from nas_gym import ArgumentError, Objective, TrialError
from nas_gym.wrappers import wrap_search

pytestmark = pytest.mark.usefixtures("calls")
READY = [name for name in AGENTS if name not in ("asha", "portfolio", "learned")]
ASKING = [name for name in READY if name != "ppo"]


@pytest.mark.parametrize("reduction", ["bandit", "editor", "tree", "sequence"])
def test_it_is_an_environment_in_every_reduction(reduction):
    env = gym.make(objectives.quick.spec, reduction=reduction)
    check_env(env.unwrapped)
    assert gym.make(EnvSpec.from_json(env.spec.to_json())).action_space == env.action_space
    arguments = {"reduction": reduction}
    record = search(objectives.quick, "reinforce", queries=5, env_kwargs=arguments, workers=0)
    assert (record.queries, record.test) == (5, record.score / 2)


@pytest.mark.parametrize("agent", READY)
def test_every_agent_searches_it_and_trains_nothing_twice(agent):
    record = search(objectives.quick, agent, queries=40, workers=0)
    started = [call[1] for call in objectives.calls() if call[0] == "start"]
    assert len(started) == len(set(started)) == record.queries == 40
    assert record.cost == (1 + record.history["choices"][:, 0]).sum()


def test_one_worker_gives_the_search_of_a_plain_loop():
    envs = wrap_search(gym.make_vec(objectives.quick.spec, 1), queries=30)
    make_agent("evolution").search_batch(envs, [3])
    record = search(objectives.quick, "evolution", seed=3, queries=30)
    for column in ("choices", "score", "proposals"):
        np.testing.assert_array_equal(record.history[column], envs.search.record().history[column])


def test_it_can_minimise_and_a_failure_is_never_chosen():
    def loss(x):
        return 1 / (x - 2) + 10

    results = compare(
        Objective({"x": range(6)}, loss, minimise=True), ["local"], seeds=1, workers=0
    )
    frame = results.to_frame().set_index("x")
    assert results.records["local"][0].score == 9
    assert frame["valid"].tolist() == (frame.index != 2).tolist()
    assert frame.loc[2, "fault"].startswith("ZeroDivisionError: division by zero")


def test_a_bare_environment_gives_up_on_an_objective_that_always_fails():
    env = gym.make(objectives.broken.spec)
    env.reset(seed=0)
    assert not any(env.step([0, 0, 0])[4]["valid"] for _ in range(9))
    with pytest.raises(TrialError, match="KeyError: 'weights'"):
        env.step([0, 0, 0])


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({}, "choices must be a dictionary"),
        ({"a": []}, "the choice 'a' must be a list of 1 to"),
        ({"a": "relu"}, "the choice 'a' must be a list"),
        ({"a": {1, 2}}, "the choice 'a' must be a list"),
        ({"a": range(10**12)}, "the choice 'a' must be a list of 1 to 4,096"),
        ({"b": [1]}, "a function with the parameters b"),
    ],
)
def test_wrong_choices_are_named(choices, message):
    with pytest.raises(ArgumentError, match=message):
        Objective(choices, lambda a: a)


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in ASKING), ("reinforce", {"policy": "latent", "latent_bias": True})],
    ids=str,
)
def test_ask_and_tell_take_results_in_any_order(name, settings):
    quick = dict.fromkeys(("bananas", "meta-rl", "meta-editor", "climb", "ucb"), 120)
    count = (quick | {"bayes": 60, "pqt": 300}).get(name, 1200)
    searcher = make_agent(name, **settings).start({k: range(8) for k in "abcdefghij"}, seed=0)
    rng, waiting, asked = np.random.default_rng(0), [], []
    while len(asked) < count:
        while len(waiting) < 5 and (proposal := searcher.ask()):
            waiting.append(proposal)
            asked.append(tuple(proposal.values.values()))
        done = waiting.pop(rng.integers(len(waiting)))
        searcher.tell(done, None if rng.random() < 0.05 else sum(done.values.values()))
    assert len(set(asked)) == len(asked)
    late = np.sum(asked[-count // 3 :], 1).mean()  # Uniform choices sum to 35.
    assert (late > 36.5) == (name != "random")


def test_ask_ends_with_the_space_and_tell_checks_its_input():
    searcher = make_agent("bayes").start({"a": ["x", "y", "z"]})
    searcher.tell([1], 0.5)
    asked = [searcher.ask(), searcher.ask()]
    assert {proposal.values["a"] for proposal in asked} == {"x", "z"}
    assert searcher.ask() is None
    for choices, reward, message in (
        ([3], 1, "below"),
        ([0], "x", "number"),
    ):
        with pytest.raises(ArgumentError, match=message):
            searcher.tell(choices, reward)
    with pytest.raises(ArgumentError, match="has no ask and tell"):
        make_agent("ppo").start({"a": [1]})
