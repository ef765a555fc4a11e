"""bayes on ranges, under limits and for fronts; and nsga2."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nas_agents import make_agent
from nas_agents.gp.encoding import Encoding
from nas_agents.gp.gaussian_process import GaussianProcess, Prior
from nas_agents.gp.improvement import NonDominatedRegion, expected_improvement
from nas_agents.nsga2 import crowded_order
from nas_benchmarks import compare, search
from nas_benchmarks.reporting.curves import hypervolume
from nas_gym import ArgumentError, Float, Int, Objective
from nas_gym.goals import Goal, Status, non_dominated
from nas_gym.space import Space

GRID = np.random.default_rng(0).permutation(np.geomspace(1e-5, 1, 200)).tolist()


def valley(rate, width, kind, momentum):
    loss = (math.log10(rate) + 1.3) ** 2 + math.log2(width / 200) ** 2 / 4
    return loss + (0.5 if momentum is None else (momentum - 0.85) ** 2)


def best_of(name, objective, seed, trials=32, at_once=1):
    searcher, losses = make_agent(name).start(objective, seed), []
    for _ in range(trials // at_once):
        for proposal in [searcher.ask() for _ in range(at_once)]:
            fails = proposal.values["rate"] > 0.3
            losses.append(math.inf if fails else valley(**proposal.values))
            searcher.tell(proposal, -losses[-1])
    return min(losses)


@pytest.mark.parametrize(("rate", "at_once"), [(Float(1e-5, 1, log=True), 1), (GRID, 4)])
def test_bayes_beats_random_search_on_ranges_and_long_lists(rate, at_once):
    choices = {"rate": rate, "width": Int(8, 512, log=True), "kind": ["adam", "sgd"]}
    conditions = {"momentum": {"kind": ["sgd"]}}
    objective = Objective(choices | {"momentum": Float(0, 1)}, valley, conditions=conditions)
    bayes, random = (
        np.median([best_of(name, objective, seed, at_once=at_once) for seed in range(3)])
        for name in ("bayes", "random")
    )
    assert bayes < random / 5


def test_a_range_is_one_column_and_numbers_beside_a_blank_keep_their_order():
    many = Space({f"x{k}": Float(0, 1) for k in range(30)})
    assert Encoding(many, np.arange(60).reshape(2, 30)).widths.tolist() == [1] * 30
    for values, widths in ((["", 20, 5, 10], [4, 1]), ([None, 20, 5, *range(6, 19)], [2, 1])):
        every = np.arange(len(values))[:, None]
        encode = Encoding(Space({"depth": values}), every)
        assert encode.widths.tolist() == widths
        assert encode(every)[1:, -1].argsort().tolist() == np.argsort(values[1:]).tolist()
    names = {name: [f"v{k}" for k in range(4000)] for name in "abc"}
    with pytest.raises(ArgumentError, match="at most 10,000 values"):
        make_agent("bayes").start(names)


@pytest.mark.parametrize("matern", [False, True])
def test_the_process_learns_which_choice_matters(matern):
    x = np.random.default_rng(0).random((60, 3), np.float32)
    y = np.sin(5 * x[:, 1]).astype(float)
    process = GaussianProcess(np.ones(3, int), Prior(np.ones(3), np.full(3, 2), matern=matern))
    errors = []
    for _ in range(25):
        process.condition(x[:30], y[:30])
        errors.append(abs(process.predict(x[30:])[0] - y[30:]).mean())
        process.improve()
    assert errors[-1] < min(0.03, errors[0] / 4)


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_the_expected_gain_is_the_mean_hypervolume_added(objectives):
    rng = np.random.default_rng(objectives)
    points, reference = rng.random((12, objectives)), np.full(objectives, 1.1)
    front, mean = points[non_dominated(points)], np.full(objectives, 0.4)

    def reach(edges):
        return expected_improvement(edges[:, None] - 0.4, np.array([0.2]))

    drawn = mean + 0.2 * stats.norm.ppf(stats.qmc.Sobol(objectives, seed=0).random(256))
    added = np.mean([hypervolume([*front, point], reference) for point in drawn])
    gain = NonDominatedRegion.of(front, reference).expected_gain([reach] * objectives)
    assert gain.item() == pytest.approx(added - hypervolume(front, reference), rel=0.05)


def test_nsga2_orders_by_limit_then_front_then_crowding():
    goal = Goal.parse("size<5", "score,latency")
    results = {
        "crowded": [1.1, 8, 1],
        "failed": [math.inf] * 3,
        "dominated": [6, 6, 1],
        "an end": [1, 9, 1],
        "far over": [0, 0, 9],
        "lonely": [5, 5, 1],
        "the other end": [9, 1, 1],
        "at a strict bound": [0, 0, 5],
    }
    order = [list(results)[k] for k in crowded_order(np.array([*results.values()]), goal)]
    assert order == [
        *("an end", "the other end", "lonely", "crowded", "dominated"),
        *("at a strict bound", "far over", "failed"),
    ]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Each of five layers trades score for latency. A fifth of the rows have no latency."""
    rng = np.random.default_rng(0)
    rows = np.array(list(itertools.product(range(5), repeat=5)))
    costs = rng.random((5, 5))
    gains = costs + rng.normal(0, 0.4, (5, 5))
    frame = pd.DataFrame(np.array(list("abcde"))[rows], columns=[f"layer_{k}" for k in range(5)])
    frame["score"] = gains[range(5), rows].sum(1)
    frame["latency"] = np.where(rows[:, 0] == 2, np.nan, costs[range(5), rows].sum(1))
    frame.to_csv(path := tmp_path_factory.mktemp("models") / "table.csv", index=False)
    return {"data": path, "metrics": "latency"}, frame


def records(agent, arguments, seeds=4, **options):
    results = compare("NASTable-v0", {"it": agent}, seeds=seeds, env_kwargs=arguments, **options)
    return results.records["it"]


def regret(found):
    return np.mean([record.optimum - record.score for record in found])


@pytest.mark.parametrize(
    ("agent", "queries", "workers"), [("bayes", 40, None), ("bayes", 40, 4), ("nsga2", 200, 4)]
)
def test_a_front_is_found_sooner_than_by_random_search(table, agent, queries, workers):
    arguments, frame = table[0] | {"objectives": "score,latency"}, table[1].dropna()
    points = frame[["score", "latency"]].to_numpy() * [-1, 1]
    worst = points.max(0)

    def gap(found):
        volumes = [hypervolume(record.vectors(), worst) for record in found]
        return hypervolume(points[non_dominated(points)], worst) - np.mean(volumes)

    ours = gap(records(agent, arguments, queries=queries, simulate=workers))
    assert 0 <= ours < gap(records("random", arguments, queries=queries)) / 2


@pytest.mark.parametrize("relation", ["<=", ">"])
def test_bayes_learns_where_a_limit_lies(table, relation):
    bound = table[1]["latency"].quantile(0.05 if relation == "<=" else 0.95)
    arguments = table[0] | {"limit": f"latency{relation}{bound}"}
    found = records("bayes", arguments, queries=40, keep="evaluations")
    assert (
        np.mean([(record.history["status"][20:] == Status.SCORED).mean() for record in found])
        > 0.25
    )  # Not 0.04.
    assert regret(found) < regret(records("random", arguments, queries=200)) / 2


@pytest.mark.parametrize("agent", ["bayes", "nsga2"])
@pytest.mark.parametrize("size", [None, 7.0])
def test_a_search_goes_on_when_a_metric_is_always_missing_or_always_over(agent, size):
    def train(x):
        return {"score": x, "size": size, "latency": 1}

    goal = {"limit": "size<1", "objectives": "score,latency"}
    record = search(
        Objective({"x": Float(0, 1)}, train), agent, queries=25, workers=0, env_kwargs=goal
    )
    assert (record.queries, record.score) == (25, None)
