"""Pruning, validity, isomorphism and lookup."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecords
from nas_gym import ArgumentError
from nas_gym.nb101 import NASBench101, cell_hash, decode, encode
from nas_gym.nb101.cell import pack
from nas_gym.nb101.isomorphism import number_cells
from nas_gym.nb101.task import CellTask
from test_benchmarks import results

encodings = st.tuples(*[st.integers(0, 1)] * 21, *[st.integers(0, 2)] * 5).map(np.array)


@pytest.fixture(scope="module")
def numbering():
    return number_cells()


def number(numbering, choices):
    shapes, numbers = numbering
    (mask,), (operations,) = pack(choices)
    return numbers[shapes[mask], operations] if shapes[mask] >= 0 else None


def test_the_space_has_423624_cells(numbering):
    assert len(np.unique(numbering[1])) == 423_624


@given(encodings)
def test_validity_is_a_path_and_nine_edges_after_pruning(numbering, choices):
    matrix = np.zeros((7, 7), int)
    matrix[np.triu_indices(7, 1)] = choices[:21]
    reaches = np.linalg.matrix_power(matrix + np.eye(7, dtype=int), 7) > 0
    live = reaches[0] & reaches[:, -1]
    pruned = matrix[live][:, live]
    assert (number(numbering, choices) is not None) == (0 < pruned.sum() <= 9)
    if 0 < pruned.sum() <= 9:
        np.testing.assert_array_equal(decode(choices)[0], pruned)


def test_cells_share_a_number_exactly_when_they_share_a_hash(numbering):
    rng = np.random.default_rng(0)
    sample = np.hstack([rng.random((1500, 21)) < 0.25, rng.integers(0, 2, (1500, 5))])
    valid = [c for c in sample if number(numbering, c) is not None]
    pairs = {(number(numbering, c), cell_hash(*decode(c))) for c in valid}
    assert len(pairs) == len(dict(pairs)) == len({h for _, h in pairs}) < len(valid)


def test_lookup_returns_every_stored_metric(data):
    table = NASBench101(data)
    assert (len(table), table.epochs, table.official) == (2532, (12, 108), False)
    for key, (matrix, operations) in list(tfrecords.cells(5).items())[::97]:
        cell = table.lookup(matrix, operations)
        assert (cell.hash, cell.trainable_parameters) == (key, 1000 * matrix.sum())
        assert table.lookup_hash(key.upper()).runs == cell.runs
        seconds, validation, test = tfrecords.outcome(key, matrix, operations, 12, 2)
        assert list(cell.runs[12][2].values()) == [
            *(0, 0, 0.1, 0.11, 0.12),
            *(6, seconds / 2, 0.5, 0.51, 0.52),
            *(12, seconds, 0.99, validation, test),
            seconds + 7,
        ]


@pytest.mark.parametrize(
    ("matrix", "operations", "message"),
    [
        ([[0, 1]], ["input", "output"], "matrix must be square"),
        ([[0, 1], [1, 0]], ["input", "output"], "above the diagonal"),
        ([[0, 1], [0, 0]], ["input"], "operations must be 2 names"),
        (np.eye(3, k=1), ["input", "conv", "output"], "one of 'conv3x3-bn-relu'"),
        ([[0, 0], [0, 0]], ["input", "output"], "no path from input to output"),
        (np.eye(7, k=1), ["input", *["maxpool3x3"] * 5, "output"], "this file has no cell"),
    ],
)
def test_a_wrong_cell_is_explained(data, matrix, operations, message):
    with pytest.raises(ArgumentError, match=message):
        NASBench101(data).lookup(matrix, operations)


def test_encode_inverts_decode():
    for matrix, operations in list(tfrecords.cells(5).values())[::31]:
        decoded = decode(encode(matrix, operations))
        assert (decoded[0].tolist(), decoded[1]) == (matrix.tolist(), operations)


def test_each_budget_is_a_training_of_its_own(data):
    task = CellTask(data, multi_fidelity=True)
    assert (task.space.fidelity.levels, task.space.fidelity.carries_on) == ((12, 108), False)
    choices = task.listing()[0][::100]
    choices[::2, -1] = 0
    found = np.column_stack([*results(task, choices), task.test(choices), task.metrics(choices)])
    for (*cell, level), row in zip(choices.tolist(), found, strict=True):
        written = json.loads(task.notation([*cell, level], task.protocol))
        stored = tfrecords.cells(5)[written["hash"]]
        assert cell_hash(written["matrix"], written["ops"]) == written["hash"]
        seconds, score, test = tfrecords.outcome(written["hash"], *stored, (12, 108)[level], 1)
        np.testing.assert_allclose(row, [score, seconds, test, 1000 * stored[0].sum()])
    with pytest.raises(ArgumentError, match="budgets below 12 epochs"):
        CellTask(data, epochs=12, multi_fidelity=True)


def test_a_graph_has_the_chosen_edges_and_operations(data):
    choices = encode([[0, 1, 1], [0, 0, 1], [0, 0, 0]], ["input", "maxpool3x3", "output"])
    graph = CellTask(data).space.graph(choices[None])
    assert np.argwhere(graph["adjacency"][0]).tolist() == [[0, 1], [0, 6], [1, 6]]
    assert np.argwhere(graph["operations"][0])[:, 1].tolist() == [3, 2, 0, 0, 0, 0, 4]
