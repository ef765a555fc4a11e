"""NASTable-v0, NBGraph-v0, and the reader of users' tables."""

import gzip

import gymnasium as gym
import nas_bench_graph
import numpy as np
import pandas as pd
import pytest

import samples
from nas_benchmarks import compare
from nas_gym import DataError
from nas_gym.tasks.graph import DATASETS

HEADER, *ROWS = samples.results_table()
COLUMNS = {"test": "test", "cost": "seconds"}


def everything(path, **arguments):
    """The score and cost of every combination, by its values."""
    env = gym.make("NASTable-v0", data=path, **COLUMNS | arguments)
    env.reset(seed=0)
    values, found = env.unwrapped.search_space.values, {}
    for choices in np.ndindex(*env.action_space.nvec):
        _, reward, _, _, info = env.step(choices)
        key = tuple(listed[k] for listed, k in zip(values, choices, strict=True))
        found[key] = (info["score"], info["cost"], reward) if info["valid"] else None
    return found


@pytest.fixture
def clean(tmp_path):
    return samples.write_csv(tmp_path / "clean.csv", [HEADER, *ROWS])


def test_missing_rows_are_invalid_and_repeated_rows_are_runs(clean):
    found = everything(clean)
    assert found["none", 8, 0.01] is None
    assert found["none", 8, 0.1][:2] == pytest.approx((0.418, 4))
    assert found["NA", 128, 0.01][:2] == pytest.approx((0.718, 64))
    env = gym.make("NASTable-v0", data=clean, noise="run", **COLUMNS)
    env.reset(seed=0)
    assert {round(env.step([2, 0, 1])[4]["score"], 3) for _ in range(30)} == {0.408, 0.428}


def test_files_as_spreadsheets_save_them_read_as_the_clean_one(clean, tmp_path):
    commas = [[str(cell).replace(".", ",") for cell in row] for row in ROWS]
    shouting = [name.upper() if name in ("score", "test") else name for name in HEADER]
    messy = [[*shouting, ""], [], *([*row, ""] for row in commas[::-1]), [""] * 7]
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(clean.read_bytes()))
    for path in (
        samples.write_csv(
            tmp_path / "a.csv", messy, "utf-8-sig", delimiter=";", lineterminator="\r\n"
        ),
        samples.write_csv(tmp_path / "b.tsv", [HEADER, *ROWS], delimiter="\t"),
        tmp_path / "t.parquet",
        tmp_path / "t.csv.gz",
    ):
        assert everything(path) == everything(clean), path


@pytest.mark.parametrize("reward", ["raw", "log", "cube"])
def test_it_can_minimise(clean, reward, tmp_path):
    found = sorted(filter(None, everything(clean, minimise=True, reward=reward).values()))
    rewards = [entry[2] for entry in found]
    assert rewards == sorted(rewards, reverse=True)
    assert rewards[-1] > -1e-5
    arguments = {"data": clean, "minimise": True, "reward": reward, **COLUMNS}
    results = compare("NASTable-v0", ["local"], seeds=2, env_kwargs=arguments, out=tmp_path / "run")
    (record, _) = results.records["local"]
    assert (record.score, record.optimum, record.test) == (found[0][0], found[0][0], 0.25)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, *ROWS, ["x", 8, 0.1, "n/a", 1, 1]], "line 20: 'n/a' in 'score' is not a number"),
        ([HEADER, ["x", 8, 0.1, "nan", 1, 1]], "in 'score' is not a number"),
        ([HEADER, ["x", 8, 0.1, 1, 1, -5]], "negative cost"),
        ([[*HEADER, "gap"], *([*row, 1 - row[3]] for row in ROWS[1:])], "choices=op,width,rate"),
        ([["My results"], HEADER, *ROWS], "header on line 2"),
        ([["op", "accuracy"], ["a", 1]], "no column 'score': set score to one of 'op', 'accuracy'"),
        ([HEADER, [*ROWS[0], "extra"]], "line 2, has 7 fields"),
        ([HEADER, *ROWS, ["Total", 912, 1, 11, 6, 456]], "'Total' in 'op' looks like a summary"),
        ([HEADER], "has no rows"),
        ([], "is empty"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(tmp_path, rows, message):
    with pytest.raises(DataError, match=message):
        everything(samples.write_csv(tmp_path / "bad.csv", rows))


def test_listed_choices_leave_other_columns_out(clean, tmp_path):
    rows = [["id", *HEADER], *([k, *row] for k, row in enumerate(ROWS))]
    path = samples.write_csv(tmp_path / "ids.csv", rows)
    assert everything(path, choices=["op", "width", "rate"]) == everything(clean)


@pytest.mark.parametrize(("name", "test"), [("cifar10", 0.9437), ("cifar100", 0.7351)])
def test_nas_bench_201_has_its_known_optimum(reference, name, test):
    path = reference / f"data/tables/nb201_{name}.csv.gz"
    arguments = {"data": path, "score": "validation", **COLUMNS}
    results = compare("NASTable-v0", ["bayes"], seeds=3, queries=120, env_kwargs=arguments)
    record = max(results.records["bayes"], key=lambda record: record.score)
    assert (record.score, record.test) == (record.optimum, pytest.approx(test, abs=1e-4))


@pytest.mark.parametrize("dataset", DATASETS)
def test_graph_scores_are_the_packages(dataset):
    bench = nas_bench_graph.light_read(dataset)
    envs = gym.make_vec("NBGraph-v0", 300, dataset=dataset)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions, space = envs.action_space.sample(), envs.search_space
    actions[0] = space.sizes - 1  # Four skips.
    info = envs.step(actions)[4]
    assert len(space.encodings) == len(bench) == (2021 if dataset == "proteins" else 26_206)
    owners = {}
    for choices, key, score in zip(
        actions.tolist(), space.keys(actions), info["score"], strict=True
    ):
        operations = [space.values[-1][k] for k in choices[3:]]
        official = nas_bench_graph.Arch([0, *choices[:3]], operations).valid_hash()
        assert score == bench.get(official, {"valid_perf": 0})["valid_perf"]
        assert owners.setdefault(official, key) == key
    assert (info["valid"][0], len(set(owners.values()))) == (False, len(owners))


def test_structural_features_count_what_they_say(data):
    graphs = gym.make("NBGraph-v0").unwrapped.search_space
    # gat(input) feeds a skip, then gcn; and gin(input) is a second output.
    counts, _, ends, pairs, _ = graphs.features(np.array([[1, 2, 0, 0, 8, 1, 2]]))
    assert (counts[0, :3].tolist(), ends[0, :3].tolist()) == ([1, 1, 1], [0, 1, 1])
    assert pairs.reshape(9, 9)[0, 1] == 1

    from nas_gym.nb101 import encode

    cells = gym.make("NB101Bandit-v0", data=data).unwrapped.search_space
    matrix = [[0, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    groups = cells.features(
        encode(matrix, ["input", "conv3x3-bn-relu", "maxpool3x3", "output"])[None]
    )
    assert [group[0].tolist() for group in groups[:3]] == [[1, 0, 1], [1, 0, 1], [0, 0, 1]]
    assert [group.item() for group in groups[3:7]] == [1, 2, 2, 1]
    assert np.flatnonzero(groups[-1]).tolist() == [0, 1 + 2, 4 + 2]
