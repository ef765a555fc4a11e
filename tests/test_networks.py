"""The winner of a search as a PyTorch model."""

from functools import cache

import numpy as np
import pytest
import torch

import nas_gym
from nas_benchmarks import search
from nas_gym.nb101 import encode
from nas_gym.networks import nb101 as network
from nas_gym.networks import nb201 as nb201_network
from nas_gym.networks.building import to_torch
from nas_gym.tasks import nb201


def size(build, choices, classes=10):
    weights = build(choices, classes).named_parameters(remove_duplicate=False)
    return sum(weight.numel() for _, weight in weights)


def test_the_parameter_count_of_nb101_is_the_tables(standin, monkeypatch):
    monkeypatch.setattr(network, "_convolution", cache(network._convolution))  # For speed.
    arrays = nas_gym.nb101.NASBench101(standin).arrays
    for row in np.random.default_rng(0).choice(len(arrays["parameters"]), 1000, replace=False):
        assert size(network.network, arrays["encodings"][row]) == arrays["parameters"][row]


def test_the_parameter_count_of_nb201_is_the_formulas():
    for index in range(0, nb201.CELLS, 1201):
        cell, classes = nb201.from_index(index), (10, 100, 120)[index % 3]
        assert size(nb201_network.network, cell, classes) == nb201.parameters(
            np.array([cell]), classes
        )
    assert size(nb201_network.network, nb201.from_index(6111)) == 1_073_466


def test_uneven_channels_are_cut_to_fit():
    # Three vertices share the output's channels as 43, 43 and 42, and the first feeds the third.
    matrix = [[0, 1, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0] * 5]
    operations = ["input", "conv3x3-bn-relu", "maxpool3x3", "conv1x1-bn-relu", "output"]
    model = network.network(encode(matrix, operations), 7)
    assert model[1].widths[1:] == [43, 43, 42, 128]
    assert model(torch.ones(2, 3, 8, 8)).shape == (2, 7)


@pytest.mark.parametrize(
    ("env_id", "more", "classes", "rate"),
    [("NB101Bandit-v0", {}, 10, 1e-4), ("NB201-v0", {"dataset": "cifar100"}, 100, 1e-2)],
)
def test_a_winner_trains(arguments, env_id, more, classes, rate):
    record = search(env_id, "random", queries=5, env_kwargs=arguments(env_id) | more)
    before = torch.get_rng_state()
    model = to_torch(record)
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(next(model.parameters()), next(to_torch(record).parameters()))
    images = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    optimiser, losses = torch.optim.Adam(model.parameters(), rate), []
    for _ in range(6):
        optimiser.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(logits := model(images), torch.arange(8)))
        losses[-1].backward()
        optimiser.step()
    assert logits.shape == (8, classes)
    assert losses[-1] < 0.8 * losses[0]


def test_another_task_is_refused():
    with pytest.raises(nas_gym.ArgumentError, match="not the task count"):
        to_torch(search("CountSeq-v0", "random", queries=2))
