"""The contract that every agent keeps."""

import numpy as np
import pytest

from nas_agents import AGENTS, Agent, make_agent
from nas_benchmarks import compare, search
from nas_benchmarks.testing import check_agent
from nas_gym import ArgumentError

VARIANTS = [
    ("bandit", "reinforce", {"policy": "independent"}),
    ("bandit", "reinforce", {"policy": "latent", "latent_bias": True}),
    ("bandit", "reinforce", {"policy": "rnn"}),
    ("editor", "reinforce", {"policy": "affine"}),
    ("editor", "reinforce", {"policy": "mlp"}),
    ("tree", "reinforce", {}),
    ("sequence", "reinforce", {}),
    ("bandit", "pqt", {}),
    ("bandit", "pqt", {"top": 5, "batch": 5}),
    ("bandit", "evolution", {"mutation": "edit"}),
    ("bandit", "evolution", {"mutation": "resample"}),
    ("bandit", "evo-nas", {"trainer": "pqt"}),
    ("bandit", "evo-nas", {"trainer": "reinforce"}),
    ("bandit", "ppo", {}),
    ("bandit", "local", {}),
    ("bandit", "bayes", {}),
    ("bandit", "meta-rl", {}),
    ("bandit", "meta-editor", {}),
    ("bandit", "climb", {}),
    ("bandit", "ucb", {}),
]
ELSEWHERE = (
    "nsga2",
    "asha",
    "bananas",
    "portfolio",
    "learned",
)  # They need tasks of their own kinds.


def run(name, settings, seeds, **options):
    agents = {"it": make_agent(name, **settings)}
    return compare("CountSeq-v0", agents, seeds=seeds, **options).records["it"]


def test_every_agent_has_a_variant_here():
    assert {name for _, name, _ in VARIANTS} == set(AGENTS) - {"random", *ELSEWHERE}


@pytest.mark.parametrize(("reduction", "name", "settings"), VARIANTS, ids=str)
def test_it_beats_random_search(reduction, name, settings):
    arguments = {"n": 10, "reduction": reduction} | (
        {"horizon": 20} if reduction == "editor" else {}
    )
    quick = ("bayes", "meta-rl", "meta-editor", "climb", "ucb")
    queries = 100 if name in quick else 800 if settings.get("batch") else 2000
    budget = {"queries": queries, "proposals": 4000}
    ours = run(name, settings, 1 if name == "ppo" else 3, env_kwargs=arguments, **budget)
    random = run("random", {}, 40, env_kwargs={"n": 10}, **budget)
    assert np.mean([r.score for r in ours]) > 1.15 * np.mean([r.score for r in random])


@pytest.mark.parametrize(
    ("reduction", "name", "settings"),
    [
        *VARIANTS,
        ("bandit", "random", {}),
        ("tree", "random", {}),
        ("editor", "ppo", {}),
        ("bandit", "nsga2", {}),
    ],
    ids=str,
)
def test_it_keeps_the_contract(reduction, name, settings):
    check_agent(make_agent(name, **settings), env_kwargs={"n": 4, "reduction": reduction})


def test_workers_change_no_result(data):
    options = {"seeds": 5, "queries": 200, "env_kwargs": {"data": data, "noise": "run"}}
    one, two = (
        compare("NB101Bandit-v0", ["random", "reinforce", "evolution"], workers=w, **options)
        for w in (1, 2)
    )
    one.search_seconds = two.search_seconds
    assert one.to_dict() == two.to_dict()


def test_an_edit_changes_exactly_one_choice():
    agent = make_agent("evolution", mutation="edit", population=1, fresh=0.0)
    choices = search("CountSeq-v0", agent, proposals=300, keep="proposals").history["choices"]
    assert ((choices[1:] != choices[:-1]).sum(1) == 1).all()


@pytest.mark.parametrize("name", ["evolution", "evo-nas"])
def test_resampling_keeps_each_choice_with_probability_p(name):
    agent = make_agent(name, population=1, keep=0.6)
    choices = search("CountSeq-v0", agent, proposals=300, keep="proposals").history["choices"]
    assert (choices[1:] == choices[:-1]).mean() == pytest.approx(0.6 + 0.4 / 20, abs=0.025)


def test_local_search_sweeps_every_neighbour_then_moves_or_restarts():
    record = search("CountSeq-v0", "local", proposals=400, keep="proposals", env_kwargs={"n": 4})
    choices, scores, centre, start, restarts = (
        *map(record.history.get, ("choices", "score")),
        0,
        1,
        0,
    )
    while start + 13 < len(scores):
        sweep = choices[start : start + 12]
        assert ((sweep != choices[centre]).sum(1) == 1).all()
        assert len(np.unique(sweep, axis=0)) == 12
        best = start + scores[start : start + 12].argmax()
        stuck = scores[best] <= scores[centre]
        centre, start, restarts = (
            start + 12 if stuck else best,
            start + 12 + stuck,
            restarts + stuck,
        )
    assert restarts > 3


def test_a_penalty_teaches_reinforce_to_be_valid(data):
    agents = {how: make_agent("reinforce", invalid=how) for how in ("skip", "penalise")}
    options = {"seeds": 4, "proposals": 3000, "keep": "proposals", "env_kwargs": {"data": data}}
    records = compare("NB101Bandit-v0", agents, **options).records
    valid = {how: np.mean([r.history["valid"][-500:] for r in rs]) for how, rs in records.items()}
    assert valid["penalise"] > valid["skip"] + 0.1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("evolution", {}, "cannot act in the tree reduction"),
        ("reinforce", {"policy": "rnn"}, "cannot act in the tree reduction"),
        ("reinforce", {"rate": 1}, "takes no 'rate'; it accepts learning_rate"),
        ("pqt", {"top": 2.5}, "top .* must be an integer"),
        ("evolutoin", {}, "agent must be one of random, "),
        ("json:loads", {}, "must be a subclass of nas_agents.Agent"),
    ],
)
def test_a_wrong_agent_says_so_at_once(name, settings, message):
    with pytest.raises(ArgumentError, match=message):
        run(name, settings, 1, env_kwargs={"reduction": "tree"})


class Endless(Agent):
    def search(self, env, seed):
        while True:
            env.step(env.action_space.sample())


def test_a_users_agent_is_seeded_and_held_to_the_budget():
    first, again = (search("CountSeq-v0", Endless(), seed=3, queries=25) for _ in range(2))
    assert (first.agent, first.queries, first.stop) == ("Endless", 25, "budget")
    assert first.choices == again.choices
