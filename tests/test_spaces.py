"""Ranges, conditions and `allowed`."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import REDUCTIONS
from nas_agents import make_agent
from nas_benchmarks import compare, load_results, resume, search
from nas_gym import ArgumentError, Float, Int, Objective

pytestmark = pytest.mark.usefixtures("no_report")
sizes = st.floats(1e-12, 1e12)


@given(sizes, sizes, st.booleans())
def test_a_float_range_is_an_even_ascending_grid_with_both_ends(a, b, log):
    low, high = sorted((a, b))
    grid = Float(low, high, log)
    assert (grid[0], grid[-1], list(grid)) == (low, high, sorted(set(grid)))
    if high > 1.001 * low:
        scaled = np.log(grid) if log else np.array(grid)
        np.testing.assert_allclose((scaled - scaled[0]) / np.ptp(scaled), grid.positions, atol=6e-4)


@given(st.integers(1, 10**7), st.integers(0, 7).map(lambda power: 10**power), st.booleans())
def test_an_integer_range_holds_ascending_integers(low, span, log):
    grid = Int(low, low + span, log)
    assert (grid[0], grid[-1], list(grid)) == (low, low + span, sorted(grid))
    assert {type(value) for value in grid} == {int}
    assert span > 100 or set(grid) == set(range(low, low + span + 1))


def test_round_numbers_are_on_the_grid_and_logarithms_are_uniform():
    assert all(x in Float(1e-5, 0.1, log=True) for x in (3e-4, 1e-3, 0.05))
    assert 0.9 in Float(0, 0.99) and 0 in Float(-1, 2) and 512 in Int(16, 5000, log=True)
    assert np.median(Int(16, 512, log=True)) == pytest.approx((16 * 512) ** 0.5, rel=0.03)


calls = []


def train(layers, width_2, rate, optimizer, momentum, nesterov):
    calls.append((layers, width_2, rate, optimizer, momentum, nesterov))
    return 1 / (1 + abs(np.log10(rate) + 3) + (width_2 is None) + abs((momentum or 0) - 0.9))


network = Objective(
    {
        "layers": Int(1, 3),
        "width_2": Int(16, 512, log=True),
        "rate": Float(1e-5, 1e-1, log=True),
        "optimizer": ["sgd", "adam"],
        "momentum": Float(0, 0.99),
        "nesterov": [False, True],
    },
    train,
    conditions={
        "nesterov": {"momentum": Float(0.5, 1)},
        "width_2": {"layers": [2, 3]},
        "momentum": {"optimizer": "sgd"},
    },
    allowed=lambda layers, width_2: layers * (width_2 or 0) < 600,
)


@pytest.mark.parametrize(
    ("agent", "reduction"),
    [
        *(("random", reduction) for reduction in REDUCTIONS),
        *((agent, "bandit") for agent in ("evolution", "local", "bayes", "evo-nas")),
    ],
)
def test_the_function_gets_only_what_is_active_allowed_and_new(agent, reduction):
    calls.clear()
    record = search(network, agent, queries=25, workers=0, env_kwargs={"reduction": reduction})
    assert len(calls) == len(set(calls)) == record.queries == 25
    for layers, width, _, optimizer, momentum, nesterov in calls:
        assert ((width is None), (momentum is None)) == (layers == 1, optimizer == "adam")
        assert (nesterov is None) == ((momentum or 0) < 0.5)
        assert layers * (width or 0) < 600
    assert train(**record.values) == record.score


def test_an_inactive_choice_is_left_out_of_the_key_and_a_forbidden_one_is_free():
    space = gym.make(network.spec).unwrapped.search_space
    keys = space.keys(np.array([[0, 5, 9, 1, 7, 0], [0, 900, 9, 1, 2, 1], [2, 1000, 9, 1, 0, 0]]))
    assert keys[0] == keys[1] != keys[2] == -1
    searcher = make_agent("random").start(network)
    assert None in [searcher.ask().values["momentum"] for _ in range(20)]


@pytest.mark.parametrize("agent", ["evolution", "local"])
def test_an_agent_uses_the_order_of_a_range(agent):
    def distance(agent, values):
        def score(**chosen):
            return -np.hypot.reduce([float(value) for value in chosen.values()])

        task = Objective(dict.fromkeys("abcd", values), score)
        (records,) = compare(task, [agent], seeds=3, queries=150, workers=0).records.values()
        return -np.mean([record.score for record in records])

    labels = [str(value) for value in Float(-1, 2)]
    assert distance(agent, Float(-1, 2)) < 0.6 * distance(agent, labels)


def test_the_users_own_settings_come_first_and_once(tmp_path, cli):
    calls.clear()
    mine = {"layers": 1, "rate": 1e-3, "optimizer": "sgd", "momentum": 0.9, "nesterov": True}
    search(network, "evolution", start=[mine], queries=3, workers=0, out=tmp_path / "run")
    resume(tmp_path / "run", queries=6)
    assert (calls[0], len(calls)) == ((1, None, 1e-3, "sgd", 0.9, True), 6)
    ((record,),) = load_results(tmp_path / "run").records.values()
    assert record.values_of(record.history["choices"][0]) == mine | {"width_2": None}
    for agent, reduction in (("local", "bandit"), ("random", "tree")):
        start = f"""--start '{{"a1": 1, "a2": 2, "a3": 3}}' --set reduction={reduction}"""
        shown = cli(f"search CountSeq-v0 --set n=3 --agent {agent} --queries 2 {start}")
        assert "chosen 1 2 3" in shown.out
    for values, message in (
        ({"layers": 2}, "lacks a value for 'width_2'"),
        (mine | {"rate": 5}, "rate must be one of Float"),
        (mine | {"layers": 3, "width_2": 512}, "which is invalid"),
    ):
        with pytest.raises(ArgumentError, match=message):
            search(network, "random", start=[values])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Int(3, 1), "is empty"),
        (lambda: Int(0.5, 2), "low must be an integer"),
        (lambda: Float(0, 1, log=True), "0.0 has no logarithm"),
        (lambda: {"conditions": {"a": {"b": [1]}, "b": {"a": [1]}}}, "circular"),
        (lambda: {"conditions": {"a": {"c": [1]}}}, "must be one of 'a', 'b', not 'c'"),
        (lambda: {"conditions": {"a": {"b": [7]}}}, "names 7, not a value of 'b'"),
        (lambda: {"conditions": {"a": {"b": []}}}, "never active"),
        (lambda: {"allowed": lambda values: values["a"] > 2}, "nothing is allowed"),
        (lambda: {"allowed": lambda a, b, c: True}, "allowed must be a function of some of a, b"),
    ],
)
def test_a_wrong_space_is_refused_at_once(build, message):
    with pytest.raises(ArgumentError, match=message):
        Objective({"a": [1, 2], "b": [1, 2]}, lambda a, b: a, **build())
