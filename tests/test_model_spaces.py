"""The user's own network as a space: its choices, metrics, weights and supernet."""

import copy
import functools
import itertools
import random
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from nas_benchmarks import load_results, search
from nas_gym import ArgumentError, DataError, Float, Int, Objective
from nas_gym import nn as nas

pytestmark = pytest.mark.usefixtures("no_report")
EXAMPLE = torch.zeros(1, 4)
X = torch.randn(64, 4, generator=torch.Generator().manual_seed(0)) + 3
Y = X[:, :1] * X[:, 1:2] / 10


def network():
    width = nas.value("width", [4, 8])

    def dense():
        activation = nas.choice("activation", {"relu": nn.ReLU, "tanh": nn.Tanh})
        return nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), activation)

    def block(i):
        return nas.choice(f"op{i}", {"skip": nn.Identity, "dense": dense})

    blocks = nas.repeat("depth", block, Int(1, 2))
    return nn.Sequential(nn.Linear(4, width), blocks, nn.Linear(width, 1))


SPACE = nas.ModelSpace(network, EXAMPLE)
DEEPEST = {"width": 8, "depth": 2, "op0": "dense", "op1": "dense", "activation": "relu"}


def loss(model):
    with torch.no_grad():
        return (model.eval()(X) - Y).square().mean().item()


def step(model, rate):
    (model.train()(X) - Y).square().mean().backward()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.grad is not None:
                weight -= rate * weight.grad
    model.zero_grad()


def yielding(model, rate):
    for _ in range(4):
        step(model, rate)
        yield loss(model)


def reporting(model, rate, trial):
    step(model, rate)
    while trial.report({"score": loss(model)}):
        step(model, rate)


def best_so_far(model, rate):
    yield from itertools.accumulate(yielding(model, 8 * rate), min)


def returning_its_best(model, rate):
    scores = []
    for score in yielding(model, 8 * rate):
        scores.append(score)
        yield score
    return min(scores)


def at_once(model, rate):
    return list(yielding(model, rate))[-1]


def task_of(train, **arguments):
    arguments.setdefault("epochs", None if train is at_once else 4)
    return SPACE.objective(train, {"rate": Float(1e-3, 3e-2)}, minimise=True, **arguments)


named = task_of(yielding)


def test_choices_and_conditions_are_found():
    assert set(SPACE.choices) == set(DEEPEST)
    assert SPACE.conditions["op1"] == [{"depth": [2]}]
    assert SPACE.conditions["activation"] == [{"op0": ["dense"]}, {"depth": [2], "op1": ["dense"]}]
    assert named.import_name() == "test_model_spaces:named"


def test_equal_keys_are_equal_networks_in_any_nesting():
    def tree(generator, depth):
        """A function that builds a random nest of choices, some of which share a name."""
        name = generator.choice("abc"[depth:])
        if depth == 2:
            return lambda: nn.Dropout(nas.value(name, [0, 1]))
        inner = [tree(generator, generator.randint(depth + 1, 2)) for _ in range(2)]
        name = generator.choice([name, f"own{generator.randrange(3)}{depth}"])
        if generator.random() < 0.5:
            return lambda: nas.repeat(name, lambda i: inner[i](), [0, 1])
        return lambda: nas.choice(
            name, {k: lambda k=k: nn.Sequential(*[inner[k]()] * (k + 2)) for k in (0, 1)}
        )

    for seed in range(6):
        space = nas.ModelSpace(tree(random.Random(seed), 0), EXAMPLE)
        options = itertools.product(*space.choices.values())
        every = [dict(zip(space.choices, each, strict=True)) for each in options]
        pairs = {(str(space.active_values(v)), str(space.build(v))) for v in every}
        assert len(pairs) == len(dict(pairs))


def hidden_by_a_loop():
    count = nas.value("count", [1, 2, 3])
    return nn.Sequential(*(nn.Dropout(nas.value(f"p{i}", [0, 1])) for i in range(count)))


def hidden_by_two():
    both = nas.value("a", [0, 1]) * nas.value("b", [0, 1])
    return nn.Dropout(nas.value("p", [0, 1]) if both else 0)


def too_wide():
    layer = nas.choice("op", {"fits": nn.Identity, "wide": lambda: nn.Linear(4, 5)})
    return nn.Sequential(nn.Dropout(nas.value("p", [0, 1])), layer, nn.Linear(4, 1))


def cached():
    stem = functools.cache(lambda: nn.Linear(4, 4))
    return lambda: nn.Sequential(stem(), nn.Dropout(nas.value("p", [0, 1])))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (hidden_by_a_loop, "hides the choice 'p1': see count=1"),
        (hidden_by_two, "hides the choice 'p': see [ab]=0"),
        (too_wide, "fails on the example with op='wide': RuntimeError"),
        (lambda: nn.Linear(nas.value("w", [4]), nas.value("w", [2])), "'w' has two meanings"),
        (lambda: nas.choice("op", {"relu": nn.ReLU()}), "options of 'op' must be functions"),
        (lambda: nas.choice("op", {"none": lambda: None}), "of 'op' must return a torch.nn.Module"),
        (lambda: nas.repeat("n", nn.Identity, (1, 3)), r"write Int\(1, 3\) or \[1, 3\]"),
        (lambda: nn.Linear(4, 1), "makes no choice"),
        (cached(), "keeps a module from an earlier call"),
    ],
)
def test_a_faulty_network_is_refused_at_once(function, message):
    with pytest.raises(ArgumentError, match=message):
        nas.ModelSpace(function, EXAMPLE)


def test_what_is_not_allowed_may_fail():
    space = nas.ModelSpace(too_wide, EXAMPLE, allowed=lambda op: op == "fits")
    task = space.objective(lambda model, x: x, {"x": [1, 2]}, allowed=lambda x: x < 2)
    record = search(task, "random", workers=0, patience=100)
    assert (record.queries, record.values["op"], record.score) == (2, "fits", 1)


def test_a_built_network_is_plain_and_its_own():
    backbone = nn.Linear(4, 4)
    space = nas.ModelSpace(
        lambda: nn.Sequential(backbone, nn.LazyLinear(nas.value("width", [2, 3]))), EXAMPLE
    )
    model = space.build({"width": 3, "rate": 0.1})
    assert torch.equal(model[0].weight, backbone.weight)
    assert model[0] is not backbone
    assert space.measure("parameters", {"width": 3}) == 20 + 15
    assert all(type(m).__module__.startswith("torch") for m in SPACE.build(DEEPEST).modules())
    with pytest.raises(ArgumentError, match="lacks a value for 'op1'"):
        SPACE.build({"width": 4, "depth": 2, "op0": "skip"})


def test_a_change_to_a_pretrained_part_holds_for_one_network():
    backbone = nn.Sequential(nn.Linear(4, 4), nn.ReLU())

    def tuned():
        if nas.value("frozen", [True, False]):
            backbone.requires_grad_(False)
            backbone[1] = nn.Linear(4, 4)
        return backbone

    space = nas.ModelSpace(tuned, EXAMPLE)
    for model in (space.build({"frozen": False}), backbone):
        assert [weight.requires_grad for weight in model.parameters()] == [True, True]
    frozen = space.build({"frozen": True})
    assert [weight.requires_grad for weight in frozen.parameters()] == [False, False, True, True]


def test_a_model_that_did_not_earn_the_score_is_not_loaded(monkeypatch):
    def on_a_copy(model, rate):
        other = copy.deepcopy(model)
        optimiser = torch.optim.SGD(other.parameters(), rate)
        other(X).sum().backward()
        optimiser.step()
        return loss(other)

    options = {"start": [DEEPEST | {"rate": 0.01}], "queries": 1, "workers": 0}
    with pytest.raises(DataError, match="never changed"):
        SPACE.load(search(task_of(on_a_copy, epochs=None), "random", **options))
    record = search(task_of(at_once), "random", **options)
    monkeypatch.setattr(nn.ReLU, "forward", lambda _, x: x.sin())
    with pytest.raises(DataError, match="not the one that won"):
        SPACE.load(record)


def test_counting_allocates_no_weights_and_draws_no_numbers():
    space = nas.ModelSpace(lambda: nn.Linear(10**6, nas.value("n", [10**6])), torch.zeros(1, 10**6))
    before = torch.get_rng_state()
    assert space.measure("parameters", {"n": 10**6}) == 10**12 + 10**6
    assert space.measure("flops", {"n": 10**6}) == 10**12
    assert SPACE.measure("naswot", DEEPEST) == SPACE.measure("naswot", DEEPEST) > 0
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("holds_a_module", [False, True])
def test_flops_count_fused_layers(holds_a_module):
    held = nn.Linear(8, 8) if holds_a_module else None
    layers = {
        "lstm": lambda: nn.LSTM(8, 8, batch_first=True),
        "attention": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    }
    space = nas.ModelSpace(
        lambda: nn.Sequential(held or nn.Linear(8, 8), nas.choice("layer", layers)),
        torch.zeros(1, 5, 8),
    )
    assert space.measure("flops", {"layer": "lstm"}) == 5 * 64 * (1 + 8)
    assert space.measure("flops", {"layer": "attention"}) == 5 * 64 * (1 + 4 + 4) + 2 * 25 * 8


@pytest.mark.parametrize("train", [yielding, reporting, best_so_far, returning_its_best, at_once])
def test_the_loaded_weights_earned_the_winning_score(train, tmp_path):
    for seed, cost in enumerate([3, 14, 23]):
        out = tmp_path / str(seed)
        agent = "random" if train is at_once else "asha"
        record = search(task_of(train), agent, seed=seed, cost=cost, workers=0, out=out)
        assert loss(SPACE.load(record)) == record.score
        assert len(list(record.folder.rglob("*.pt"))) <= 2
    ((stored,),) = load_results(out.rename(tmp_path / "moved")).records.values()
    assert loss(SPACE.load(stored)) == record.score
    for path in stored.folder.rglob("*.pt"):
        path.unlink()
    with pytest.raises(DataError, match="are gone"):
        SPACE.load(stored)


def test_a_limit_is_free_and_a_front_loads_with_workers_too(tmp_path):
    goal = {"limit": "parameters<=100", "objectives": "score,flops"}
    here, there = (
        search(named, "asha", cost=25, env_kwargs=goal, workers=n, out=tmp_path / str(n))
        for n in (0, 1)
    )
    assert here.history["score"].tolist() == there.history["score"].tolist()
    assert there.metrics["parameters"].max() <= 100
    for index in there.front():
        assert loss(SPACE.load(there, index)) == there.history["score"][index]


def test_a_metric_is_measured_only_if_it_is_named():
    task = task_of(at_once, known={"layers": lambda model: len(model[1])})
    env = gym.make(task.spec, reduction="editor", limit="flops<=100")
    assert env.unwrapped.known.names == ("layers", "flops")
    with pytest.raises(ArgumentError, match="max:synflow"):
        gym.make(task.spec, objectives="score,synflow")
    assert gym.make(task.spec, known="synflow").unwrapped.known.names == ("synflow",)
    record = search(
        task, "random", queries=6, workers=0, env_kwargs={"objectives": "score,latency"}
    )
    assert set(record.metrics) == {"layers", "parameters", "flops", "latency"}
    networks = [str(SPACE.active_values(record.values_of(c))) for c in record.history["choices"]]
    assert len(set(zip(networks, record.metrics["latency"], strict=True))) == len(set(networks))


def test_an_edit_to_the_network_is_refused(tmp_path, monkeypatch):
    search(named, "random", queries=1, workers=0, out=tmp_path)
    search(named, "random", queries=2, workers=0, out=tmp_path)
    monkeypatch.setattr(sys.modules[__name__], "Int", lambda *ends: [*range(1, 3)])
    with pytest.raises(ArgumentError, match="Int"):
        search(named, "random", queries=3, workers=0, out=tmp_path)


def test_repeats_are_averaged():
    def noisy(x, seed):
        return {"score": x + np.random.default_rng(seed).normal(), "size": x, "cost": 2}

    record = search(Objective({"x": [1]}, noisy, repeats=3), "random", queries=1, workers=0)
    scores = [noisy(1, record.trial_seed + k)["score"] for k in range(3)]
    assert (record.score, record.cost) == (pytest.approx(np.mean(scores)), 6)
    record = search(task_of(at_once, repeats=2), "random", queries=2, workers=0)
    assert np.mean([loss(SPACE.load(record, repeat=k)) for k in (0, 1)]) == record.score
    with pytest.raises(ArgumentError, match="mean of 2 trainings"):
        SPACE.load(record)
    with pytest.raises(ArgumentError, match="cannot be combined"):
        task_of(yielding, repeats=2)
    with pytest.raises(ArgumentError, match="same seed"):
        Objective({"x": [1]}, lambda x, seed=42: noisy(x, seed), repeats=3)


def trained_supernet():
    torch.manual_seed(0)
    supernet = SPACE.supernet(width=8)
    for _ in range(30):
        supernet.sample()
        step(supernet, 0.01)
    return supernet


def test_a_path_is_scored_frozen_and_with_its_own_statistics(tmp_path):
    supernet = trained_supernet()
    model = supernet.build(DEEPEST)
    inputs = model[1][0][0](model[0](X))
    torch.testing.assert_close(model[1][0][1].running_mean, inputs.mean(0))
    again = SPACE.supernet(width=8)
    again.load_state_dict(supernet.state_dict())
    assert loss(again.build(DEEPEST)) == loss(model)

    def spoiling(model):
        score = loss(model)
        step(model, 1)
        return score

    task = supernet.objective(spoiling, minimise=True)
    step(supernet, 1)
    record = search(task, "random", queries=10, workers=0, out=tmp_path)
    for choices, score in zip(record.history["choices"], record.history["score"], strict=True):
        assert loss(again.build(record.values_of(choices))) == score
    assert "shared weights" in record.about.label("score", record.protocol)
    with pytest.raises(ArgumentError, match="no network has been trained alone"):
        SPACE.load(record)
    with pytest.raises(ArgumentError, match="supernet"):
        search(supernet.objective(spoiling, minimise=True), "random", queries=11, out=tmp_path)
    with pytest.raises(ArgumentError):
        search(SPACE.objective(spoiling, minimise=True), "random", past=tmp_path, same_scores=True)

    start = [values | {"rate": 0.01} for values in supernet.best(record, 2)]
    alone = task_of(at_once, known={"shared": task})
    trained = search(alone, "random", start=start, queries=2, workers=0)
    assert trained.metrics["shared"].tolist() == sorted(set(record.history["score"]))[:2]


def test_a_supernet_is_right_or_refused():
    class Residual(nn.Module):
        def __init__(self, scaled):
            super().__init__()
            self.blocks = nas.repeat("depth", lambda _: nn.Linear(4, 4), [0, 2, 3])
            self.scale = 1 + scaled * len(self.blocks)

        def forward(self, x):
            for block in self.blocks:
                x = x + block(x) / self.scale
            return x

    def unpacked():
        return nn.Sequential(*nas.repeat("depth", lambda _: nn.Linear(4, 4), [0, 2]))

    for function in (functools.partial(Residual, False), unpacked):
        supernet = nas.ModelSpace(function, EXAMPLE).supernet()
        supernet.choose({"depth": 0})
        assert torch.equal(supernet(X), X)
    with pytest.raises(ArgumentError, match="with depth=2, the path is not the network"):
        nas.ModelSpace(functools.partial(Residual, True), EXAMPLE).supernet()
    with pytest.raises(ArgumentError, match=r"supernet\(width=8\)"):
        SPACE.supernet()
    assert SPACE.supernet(width=4, depth=1, op0="skip").sample().keys() == {"width", "depth", "op0"}


def test_a_past_winner_loads_in_a_space_that_has_grown(tmp_path):
    def layers(most):
        def block(i):
            return nas.choice(f"op{i}", {"dense": lambda: nn.Linear(4, 4), "tanh": nn.Tanh})

        def stacked():
            return nn.Sequential(nas.repeat("depth", block, Int(1, most)), nn.Linear(4, 1))

        return nas.ModelSpace(stacked, EXAMPLE)

    def run(space, **options):
        return search(space.objective(loss, minimise=True), "random", workers=0, **options)

    past = [tmp_path / "0", tmp_path / "1"]
    earlier = [run(layers(2), seed=seed, out=folder) for seed, folder in enumerate(past)]
    deeper = layers(3)
    options = {"same_scores": True, "proposals": 1, "start": [earlier[0].values]}
    record = run(deeper, past=past, out=tmp_path / "deeper", **options)
    assert record.protocol["past"]["trials"] == 6
    for index in range(6):
        one = record.select(np.array([index]))
        scores = [each["score"] for each in one.note_of_winner("past_repeats")]
        assert one.score == pytest.approx(np.mean(scores))
        assert loss(deeper.load(record, index)) == min(scores)
