"""The papers' cells as networks: in a benchmark, and on the user's own data."""

import re
import subprocess
import sys
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

import nas_gym
from nas_benchmarks import load_results, search
from nas_gym import ArgumentError, Int, nb101, to_torch
from nas_gym import nn as nas
from nas_gym.networks import nb101 as nb101_network
from nas_gym.networks.kinds import KINDS
from nas_gym.tasks import nb201

pytestmark = pytest.mark.usefixtures("no_report")
CIFAR = torch.zeros(1, 3, 32, 32)
ODD = torch.zeros(1, 2, 7, 10)
SECOND_ORDER = """Genotype(normal=[('sep_conv_3x3', 0), ('sep_conv_3x3', 1), ('sep_conv_3x3', 0),
    ('sep_conv_3x3', 1), ('sep_conv_3x3', 1), ('skip_connect', 0), ('skip_connect', 0),
    ('dil_conv_3x3', 2)], normal_concat=[2, 3, 4, 5], reduce=[('max_pool_3x3', 0),
    ('max_pool_3x3', 1), ('skip_connect', 2), ('max_pool_3x3', 1), ('max_pool_3x3', 0),
    ('skip_connect', 2), ('skip_connect', 2), ('max_pool_3x3', 1)], reduce_concat=range(2, 6))"""


def size(model):
    return sum(weight.numel() for _, weight in model.named_parameters(remove_duplicate=False))


@cache
def small(name):
    return nas.cells(name, ODD, classes=4, width=5, cells=1)


def test_the_parameter_count_of_nb101_is_the_tables(standin, monkeypatch):
    monkeypatch.setattr(nb101_network, "_convolution", cache(nb101_network._convolution))  # Speed.
    arrays = nb101.NASBench101(standin).arrays
    for row in np.random.default_rng(0).choice(len(arrays["parameters"]), 300, replace=False):
        model = to_torch("NB101Bandit-v0", choices=arrays["encodings"][row])
        assert size(model) == arrays["parameters"][row]


def test_the_counts_of_nb201_are_the_makers():
    space = nas.cells("nb201", CIFAR, classes=10)
    for index in (0, 1201, 6111):
        cell = nb201.from_index(index)
        values = space.from_notation(nb201.to_string(cell))
        assert space.measure("parameters", values) == nb201.parameters(np.array([cell]), 10)
        biases = 10
        assert space.measure("flops", values) + biases == nb201.flops(np.array([cell]), "cifar10")
    assert size(to_torch("NB201-v0", choices=cell)) == 1_073_466


def test_the_second_order_cell_of_darts_has_the_published_size():
    space = nas.cells("darts", CIFAR, classes=10)
    assert round(space.measure("parameters", space.from_notation(SECOND_ORDER)), -5) == 3.3e6
    with pytest.raises(ArgumentError, match="that of a valid cell"):
        space.from_notation(SECOND_ORDER.replace("('dil_conv_3x3', 2)", "('dil_conv_3x3', 0)"))


@pytest.mark.parametrize("name", ["synflow", "naswot"])
def test_a_proxy_ranks_cells_as_the_stored_one_does(reference, name):
    data = reference / "data/downloads"
    env = gym.make("NB201-v0", data=data, known=name)
    space = nas.cells("nb201", torch.zeros(1, 3, 8, 8), classes=10, width=4, cells=1)
    cells = np.random.default_rng(0).integers(5, size=(25, 6))
    ours = [space.measure(name, space.from_notation(nb201.to_string(cell))) for cell in cells]
    assert spearmanr(ours, env.unwrapped.known(cells)[:, 0], nan_policy="omit")[0] > 0.8


def test_uneven_channels_are_cut_to_fit():
    # Three vertices share the output's channels as 43, 43 and 42, and the first feeds the third.
    matrix = [[0, 1, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0] * 5]
    operations = ["input", "conv3x3-bn-relu", "maxpool3x3", "conv1x1-bn-relu", "output"]
    model = to_torch("NB101Tree-v0", choices=nb101.encode(matrix, operations), classes=7)
    assert model[1].widths[1:] == [43, 43, 42, 128]
    assert model(torch.ones(2, 3, 8, 8)).shape == (2, 7)


def test_equal_cells_are_one_and_others_are_not():
    generator = np.random.default_rng(0)
    assert len(KINDS["nb201"].space().listed()) == 6466
    space = KINDS["nb101"].space()
    cells = generator.integers(space.sizes, size=(600, 26)) * (generator.random((600, 26)) < 0.6)
    keys = space.keys(cells)
    assert (keys >= 0).tolist() == [not nb101.cell.fault(cell) for cell in cells]
    cells = cells[keys >= 0]
    hashes = [nb101.cell_hash(*nb101.decode(cell)) for cell in cells]
    assert hashes == [nb101.cell_hash(*nb101.decode(cell)) for cell in space.canonical(cells)]
    assert len(set(hashes)) == len(set(space.keys(cells))) < len(cells)

    def formulas(cell):
        """What each node computes, whatever its number."""
        terms = ["0", "1"]
        for edges in cell.reshape(4, 2, 2):
            terms.append(str(sorted((terms[source], op) for source, op in edges)))
        return sorted(terms)

    space = KINDS["darts"].space()
    cells = generator.integers(np.minimum(space.sizes, [5, 2] * 16), size=(20_000, 32))
    cells[:, 16:] = [0, 0, 1, 0] * 4
    cells = cells[space.keys(cells) >= 0][:1500]
    found = [formulas(cell[:16]) for cell in cells]
    assert found == [formulas(cell[:16]) for cell in space.canonical(cells)]
    plain = [k for k, terms in enumerate(found) if len(set(terms)) == 6]
    assert len({str(found[k]) for k in plain}) == len(set(space.keys(cells[plain]))) < len(plain)


@pytest.mark.parametrize("name", ["nb101", "darts"])
def test_masks_allow_only_valid_cells_in_any_order(name):
    space = KINDS[name].space()
    generator = np.random.default_rng(0)
    partial = np.full((100, len(space.sizes)), -1)
    for c in generator.permutation(len(space.sizes)):
        mask = space.possible(partial)[:, space.offsets[c] : space.offsets[c + 1]]
        partial[:, c] = (mask * (generator.random(mask.shape) + np.arange(mask.shape[1]))).argmax(1)
    assert (space.keys(partial) >= 0).all()
    for row, mask in zip(partial[:5], space.possible_edits(partial[:5]), strict=True):
        edits = np.tile(row, (len(mask), 1))
        choice_of = np.arange(len(row)).repeat(space.sizes)
        edits[np.arange(len(mask)), choice_of] = np.arange(len(mask)) - space.offsets[choice_of]
        assert (space.keys(edits) >= 0).tolist() == mask.tolist()


@pytest.mark.parametrize("name", KINDS)
def test_a_ready_cell_is_searched_drawn_and_loaded(name, tmp_path):
    def score(model, rate):
        return rate * model.eval()(ODD + 1).sum().item()

    space = small(name)
    task = space.objective(score, {"rate": [1, 2]})
    search(task, "evolution", queries=4, workers=0, out=tmp_path)
    ((record,),) = load_results(tmp_path).records.values()
    assert score(space.load(record), record.values["rate"]) == record.score
    assert space.from_notation(record.notation) | {"rate": 0} == record.values | {"rate": 0}
    assert record.draw().shape == (320, 512, 3)
    assert re.search(r"rate +[12]", record.describe())
    env = gym.make(task.spec, reduction="sequence")
    env.reset(seed=0)
    ended = False
    while not ended:
        _, _, ended, _, info = env.step(np.flatnonzero(env.unwrapped.action_masks())[-1])
    assert info["valid"]


def test_a_cell_is_trained_once_in_whichever_encoding():
    trained = []

    def train(model, **values):
        trained.append(nb101.cell_hash(*nb101.decode(KINDS["nb101"].space().indices_of(values))))
        return -size(model)

    search(small("nb101").objective(train), "local", queries=15, workers=0)
    assert len(set(trained)) == len(trained) == 15


def test_a_cells_network_needs_no_nas_gym(tmp_path):
    torch.save([small(name).build(small(name).sample(0)) for name in KINDS], tmp_path / "all.pt")
    program = (
        "import sys, torch; sys.modules['nas_gym'] = None\n"
        "for model in torch.load(sys.argv[1], weights_only=False):\n"
        "    assert model.eval()(torch.zeros(1, 2, 7, 10)).shape == (1, 4)"
    )
    subprocess.check_call([sys.executable, "-c", program, tmp_path / "all.pt"])


def test_cells_share_weights_where_their_shapes_allow_it():
    for name in ("nb201", "darts"):
        supernet = nas.cells(name, ODD, classes=4, width=Int(2, 4), cells=1).supernet(width=2)
        values = supernet.sample()
        assert torch.equal(supernet.eval()(ODD + 1), supernet.build(values)(ODD + 1))
    with pytest.raises(ArgumentError, match="cannot share weights"):
        small("nb101").supernet()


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
