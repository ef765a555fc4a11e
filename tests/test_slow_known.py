"""An objective's known functions: how often they are called, and limits on them."""

import math

import gymnasium as gym
import numpy as np
import pytest

from nas_agents import AGENTS, agent_class, make_agent
from nas_gym import ArgumentError, Float, Int, Objective
from nas_gym.wrappers import wrap_search

LAYERS = range(5)
CHOICES = {"decay": Float(0, 1)}
for layer in LAYERS:
    CHOICES |= {f"kernel{layer}": [1, 3, 5], f"filters{layer}": Int(4, 40, step=4)}
LIMIT = 600  # About one architecture in eight meets it.


def size_of(values):
    return sum(values[f"kernel{k}"] ** 2 * values[f"filters{k}"] for k in LAYERS)


def score_of(values):
    return sum(math.log(values[f"filters{k}"]) for k in LAYERS) - abs(values["decay"] - 0.3)


class Counted:
    """A task that notes the calls of its known function, and the sizes that it trains."""

    def __init__(self, by_epoch=False, size=size_of):
        self.calls = 0
        self.trained = []
        self._size = size
        function, epochs = (self.by_epoch, 3) if by_epoch else (self.train, None)
        self.objective = Objective(CHOICES, function, epochs=epochs, known={"size": self.size})

    def size(self, **values):
        self.calls += 1
        return self._size(values)

    def train(self, **values):
        self.trained.append(self._size(values))
        return score_of(values)

    def by_epoch(self, **values):
        yield from [self.train(**values)] * 3


def searched(task, agent, queries, seed=0, **arguments):
    env = wrap_search(gym.make(task.spec, **arguments), queries=queries, keep="evaluations")
    agent.search(env, seed)
    return env.search.record()


def built_in_agents():
    for name in AGENTS:
        if not agent_class(name).needs_training:
            settings = {"bananas": {"initial": 4, "batch": 4, "epochs": 2}}.get(name, {})
            yield pytest.param(make_agent(name, **settings), id=name)
    yield pytest.param(make_agent("asha", proposals="bayes"), id="asha with bayes")


@pytest.mark.parametrize("limit", [None, f"size<={LIMIT}"])
@pytest.mark.parametrize("agent", list(built_in_agents()))
def test_a_trial_takes_at_most_50_calls(agent, limit):
    task = Counted(by_epoch=agent.name == "asha")
    reduction = "bandit" if "bandit" in agent.reductions else "editor"
    record = searched(task.objective, agent, 8, limit=limit, reduction=reduction)
    assert record.queries == 8
    assert task.calls <= 400
    assert not limit or max(task.trained) <= LIMIT


@pytest.mark.parametrize(
    "arguments",
    [
        {"limit": f"size<={LIMIT}"},
        {"observation": "known"},
        {"observation": "known", "limit": "size<=1200"},
    ],
)
def test_so_does_one_in_the_editor(arguments):
    task = Counted()
    searched(task.objective, make_agent("random"), 8, reduction="editor", **arguments)
    assert task.calls <= 400


@pytest.mark.parametrize("name", ["random", "bayes", "meta-rl", "meta-editor"])
def test_a_search_does_not_depend_on_the_answers_that_others_left(name):
    env = gym.make(Counted().objective.spec, limit=f"size<={LIMIT}")
    histories = []
    for seed in 1, 2, 1:
        wrapped = wrap_search(env, queries=6, keep="evaluations")
        make_agent(name).search(wrapped, seed)
        histories.append(wrapped.search.record().history["choices"].tolist())
    assert histories[0] == histories[2] != histories[1]


def test_bayes_finds_more_within_a_limit_than_random_search():
    def mean_score(name):
        arguments = (Counted().objective, make_agent(name), 20)
        return np.mean([searched(*arguments, seed, limit="size<=400").score for seed in range(3)])

    assert mean_score("bayes") > mean_score("random") + 1


@pytest.mark.parametrize("name", ["random", "bayes", "ucb", "climb"])
def test_a_limit_that_no_uniform_draw_meets_is_searched(name):
    task = Counted()
    assert searched(task.objective, make_agent(name), 3, limit="size<=24").queries == 3
    assert max(task.trained) <= 24


def test_bayes_keeps_away_from_where_a_limits_metric_is_missing():
    task = Counted(size=lambda values: size_of(values) if values["filters0"] <= 16 else None)
    searched(task.objective, make_agent("bayes"), 16, limit="size>=900")
    assert min(task.trained) >= 900
    assert task.calls <= 16 * 50


@pytest.mark.parametrize(
    ("size", "limit", "nearest"),
    [
        (size_of, "size<20", "the smallest size is 20[.] If a very few"),
        (size_of, "size>=1e4", "the largest size is 5000[.] If a very few"),
        (lambda _: None, "size<=1", "none has a value of size[.] If a very few"),
    ],
)
def test_a_limit_that_nothing_meets_is_refused_with_the_nearest_value(size, limit, nearest):
    task = Counted(size=size)
    with pytest.raises(ArgumentError, match=f"meets the limit .*: {nearest}"):
        gym.make(task.objective.spec, limit=limit)
    assert task.calls < 1000


def test_the_one_architecture_of_a_small_space_that_meets_a_limit_is_found():
    known = {"size": lambda a, b: (a, b) != (17, 23)}
    task = Objective({"a": Int(1, 45), "b": Int(1, 45)}, lambda a, b: a, known=known)
    assert searched(task, make_agent("random"), 1, limit="size<1").values == {"a": 17, "b": 23}


@pytest.mark.parametrize(
    ("name", "limit"), [("ucb", None), ("ucb", "size<=2"), ("climb", "size<=2")]
)
def test_a_space_that_is_used_up_is_not_searched_again_for_each_proposal(name, limit, monkeypatch):
    task = Objective({"a": Int(1, 3), "b": Int(1, 3)}, lambda a, b: a, known={"size": lambda a: a})
    env = wrap_search(gym.make(task.spec, limit=limit), queries=50, patience=1000)
    space = env.unwrapped.search_space
    sampled = []
    sample = space.sample
    monkeypatch.setattr(space, "sample", lambda *given: sampled.append(sample(*given)))
    make_agent(name).search(env, 0)
    record = env.search.record()
    assert (record.queries, record.stop) == (6 if limit else 9, "stuck")
    assert len(sampled) < 700
