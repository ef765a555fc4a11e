"""The named benchmarks: NAS-Bench-201 with NATS-Bench, NAS-Bench-Macro, HPOLib and LCBench."""

import bz2
import dataclasses
import hashlib
import json
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hpo_benchmarks import HPOLib, NASBench201

from nas_benchmarks import search
from nas_gym import ArgumentError, DataError
from nas_gym.data import benchmarks as files
from nas_gym.data.downloads import Download
from nas_gym.errors import MissingExtraError
from nas_gym.kernels.streams import seed_streams
from nas_gym.task import find_task
from nas_gym.tasks import hpolib, lcbench, macro, nb201, nmt, quicktune, transnas

# simple-hpo-bench leaves its files open.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed file.*hpo_benchmarks:ResourceWarning")


def task_of(env_id, **arguments):
    return find_task(gym.spec(env_id).kwargs["task"])(**arguments)


def results(task, choices):
    """The score and the total cost of each row."""
    choices = np.array(choices, np.int64)
    score, cost = np.zeros((2, len(choices)))
    streams = seed_streams(list(range(len(choices))), "noise")
    task.evaluate(choices, task.space.keys(choices), streams, score, cost)
    return score, cost


def best(task):
    choices, scores = task.listing()
    return choices[scores.argmin() if task.minimise else scores.argmax()].tolist()


@pytest.fixture
def downloads(reference):
    return reference / "data/downloads"


def test_a_cell_converts_to_and_from_its_index_and_string():
    string = "|avg_pool_3x3~0|+|nor_conv_1x1~0|skip_connect~1|+|nor_conv_1x1~0|skip_connect~1|skip_connect~2|"  # noqa: E501
    assert nb201.from_index(0) == nb201.from_string(string) == [4, 2, 1, 2, 1, 1]
    for index in range(0, nb201.CELLS, 97):
        assert nb201.to_index(nb201.from_string(nb201.to_string(nb201.from_index(index)))) == index
    for convert, bad in (
        (nb201.from_index, 15_625),
        (nb201.to_index, [0, 0, 0, 0, 0, 5]),
        (nb201.from_string, string.replace("~2", "~1")),
    ):
        with pytest.raises(ArgumentError, match="must be"):
            convert(bad)


@pytest.mark.parametrize(
    ("dataset", "optimum", "index"),
    [("cifar10", 91.606667, 6111), ("cifar100", 73.493333, 9930), ("imagenet", 46.733333, 10676)],
)
def test_nb201_has_the_known_optimum_and_the_packages_cells(benchmarks, dataset, optimum, index):
    task = task_of("NB201-v0", dataset=dataset, data=benchmarks)
    assert (task.optimum, nb201.to_index(best(task))) == (pytest.approx(optimum), index)
    cells, stored = task.listing()[0], NASBench201(dataset)._dataset
    entries = [stored["".join(map(str, cell))] for cell in cells.tolist()]
    assert len(entries) == len(set(task.space.keys(cells))) == 15_625
    sizes, latency = task.metrics(cells)[:, :2].T
    found = {
        "latency": latency,
        **dict(zip(("val_acc", "train_time"), results(task, cells), strict=True)),
    }
    for field, column in found.items():
        np.testing.assert_allclose(column, [sum(e[field]) / len(e[field]) for e in entries])
    for size, entry in zip(sizes.tolist(), entries, strict=True):
        assert size in [round(1e6 * millions) for millions in entry["model_size"]]


@pytest.mark.parametrize(
    ("dataset", "accuracy", "index"),
    [("cifar10", 94.373333, 6111), ("cifar100", 73.513333, 9930), ("imagenet", 47.311111, 857)],
)
def test_nb201_has_the_sources_tests_and_device_costs(downloads, dataset, accuracy, index):
    task = task_of("NB201-v0", dataset=dataset, data=downloads)
    cells = task.listing()[0]
    assert (task.test(cells).max(), task.test(cells).argmax()) == (pytest.approx(accuracy), index)
    source = pd.read_csv(downloads / f"nb201-devices-{dataset}.csv")[list(nb201.DEVICE_METRICS)]
    np.testing.assert_allclose(
        task.named_metrics(cells, nb201.DEVICE_METRICS), source.where(source > 0)
    )
    assert np.isnan(task.metrics(cells)).sum() == 4699


def test_a_device_cost_that_is_not_positive_is_missing(benchmarks):
    task = task_of("NB201-v0", data=benchmarks)
    cells = np.array([[k, 0, 0, 0, 0, 0] for k in range(5)])
    column = task.metrics(cells)[:, task.metric_names.index("edgetpu_latency")]
    np.testing.assert_array_equal(column, [np.nan, np.nan, 2, 1, 3])


def test_isomorphic_cells_are_answered_by_the_smallest(benchmarks):
    plain, merged = (task_of("NB201-v0", data=benchmarks, isomorphism=k) for k in (False, True))
    cells = plain.listing()[0]
    answers = merged.space.canonical(cells)
    assert len(merged.listing()[0]) == len(np.unique(answers, axis=0)) == 6466
    np.testing.assert_array_equal(results(merged, cells), results(plain, answers))
    np.testing.assert_array_equal(merged.metrics(cells), plain.metrics(answers))
    assert (merged.metrics(cells)[:, 0] <= plain.metrics(cells)[:, 0]).all()


def test_noise_draws_the_sources_runs(benchmarks):
    task = task_of("NB201-v0", data=benchmarks, noise="run")
    scores = results(task, [nb201.from_index(0)] * 40)[0]
    assert set(scores.round(3)) == {82.092, 81.616, 82.24}


@pytest.mark.parametrize(
    ("dataset", "optimum"),
    list(zip(hpolib.DATASETS, (0.22137886, 0.00670593, 1.915992e-4, 3.191135e-5), strict=True)),
)
def test_hpolib_has_the_known_optimum_and_the_packages_values(dataset, optimum):
    task = task_of("HPOLib-v0", dataset=dataset)
    assert task.optimum == pytest.approx(optimum, rel=1e-6)
    if dataset != "protein_structure":  # The package is slow to open, and all share one layout.
        return
    package = HPOLib(dataset, 0, ["val_loss", "train_time", "model_size"])
    for choices in task.listing()[0][::9001]:
        runs = {tuple(package(task.space.values_of(choices)).values()) for _ in range(60)}
        found = np.ravel([*results(task, [choices]), *task.metrics(choices[None])])
        np.testing.assert_allclose(found, np.mean(list(runs), 0))


def test_macro_has_the_sources_records_and_no_test_score(downloads):
    task = task_of("NBMacro-v0", data=downloads)
    stored = json.loads((downloads / "nas-bench-macro_cifar10.json").read_text())
    choices = np.array([list(map(int, code)) for code in stored])
    found = np.column_stack([results(task, choices)[0], task.metrics(choices)])
    wanted = [[entry[k] for k in ("mean_acc", "params", "flops")] for entry in stored.values()]
    np.testing.assert_allclose(found, wanted)
    assert (task.optimum, task.notation(best(task), {})) == (pytest.approx(93.126663), "22212220")
    assert len(task.listing()[0]) == 3969
    assert np.isnan(task.test(choices)).all()


@pytest.mark.parametrize(
    ("dataset", "optimum"), [("Fashion-MNIST", 89.398), ("covertype", 77.266), ("airlines", 63.471)]
)
def test_lcbench_has_the_known_optimum_and_the_sources_rows(downloads, dataset, optimum):
    task = task_of("LCBench-v0", dataset=dataset, data=downloads)
    choices, scores = task.listing()
    source = pd.read_parquet(downloads / f"lcbench-{dataset}-results.parquet")
    settings = pd.read_parquet(downloads / "lcbench-config.parquet")[list(task.space.names)]
    assert task.optimum == pytest.approx(optimum, abs=1e-3)
    assert task.space.values_of(choices[7]) == settings.iloc[7].to_dict()
    found = np.column_stack([scores, task.test(choices), task.metrics(choices)])
    wanted = source[["final_val_accuracy", "final_test_accuracy", "model_parameters"]]
    np.testing.assert_array_equal(found, wanted)
    logarithmic = {name for name, values in task.space.choices.items() if values.log}
    assert logarithmic == {"batch_size", "learning_rate", "momentum", "max_units"}


def test_lcbench_curves_are_the_sources_epochs(downloads):
    dataset = "blood-transfusion-service-center"
    task = task_of("LCBench-v0", dataset=dataset, data=downloads, multi_fidelity=True)
    source = pd.read_parquet(downloads / f"lcbench-{dataset}-metrics.parquet").loc[11].loc[1:50]
    choices = np.tile(task.listing()[0][11], (50, 1))
    choices[:, -1] = range(50)
    found = np.column_stack([*results(task, choices), task.test(choices)])
    np.testing.assert_array_equal(
        found, source[["Train/val_accuracy", "time", "Train/test_result"]]
    )


def test_the_nearest_setting_answers_and_is_recorded(benchmarks):
    task = task_of("LCBench-v0", data=benchmarks)
    space, listed = task.space, task.listing()[0]
    proposals = np.random.default_rng(0).integers(space.sizes, size=(300, 7))

    def points(choices):
        return space.positions[space.offsets[:-1] + choices]

    nearest = ((points(proposals)[:, None] - points(listed)) ** 2).sum(2).argmin(1)
    np.testing.assert_array_equal(space.keys(proposals), nearest)
    record = search("LCBench-v0", "evolution", queries=20, env_kwargs={"data": benchmarks})
    chosen = record.history["choices"].astype(np.int64)
    assert len(set(space.keys(chosen))) == 20
    np.testing.assert_array_equal(chosen, listed[space.keys(chosen)])


def test_random_draws_are_uniform_over_the_rows(benchmarks):
    space = task_of("LCBench-v0", data=benchmarks).space
    drawn = np.zeros((12_000, 7), np.int64)
    space.sample(seed_streams(list(range(12_000)), "start"), np.ones(12_000, bool), drawn)
    assert np.abs(np.bincount(space.keys(drawn), minlength=60) - 200).max() < 55


def test_files_are_fetched_once_and_curves_only_if_asked(benchmarks, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path / "home"))
    for download in lcbench.LCBenchTask.downloads("car", curves=True):
        shutil.copy(Path(benchmarks, download.name), mirror)
    with pytest.raises(DataError, match="wrong checksum"):
        task_of("LCBench-v0", dataset="car")
    for path in mirror.iterdir():
        blob = hashlib.sha1(b"blob %d\0%s" % (path.stat().st_size, path.read_bytes()))
        monkeypatch.setitem(lcbench._CHECKSUMS, path.name, f"git:{blob.hexdigest()}")
    first = task_of("LCBench-v0", dataset="car")
    assert len(list(tmp_path.glob("home/*.parquet"))) == 2
    task_of("LCBench-v0", dataset="car", multi_fidelity=True)
    assert len(list(tmp_path.glob("home/*.parquet"))) == 3
    assert first.protocol == task_of("LCBench-v0", dataset="car", data=benchmarks).protocol
    shutil.rmtree(mirror)
    monkeypatch.delattr(lcbench, "_convert")
    assert task_of("LCBench-v0", dataset="car").optimum == first.optimum


def test_a_curve_that_was_cut_off_fails_and_one_that_converged_holds(benchmarks):
    task = task_of("QuickTune-v0", data=benchmarks, multi_fidelity=True)
    values = {"lr": 0.001, "batch_size": 8, "model": "small", "drop": 0}
    score, cost = results(task, [task.space.indices_of(values | {"fidelity": n}) for n in (5, 6)])
    np.testing.assert_array_equal([score, cost], [[2, np.nan], [10, 10]])
    assert len(task_of("QuickTune-v0", data=benchmarks).listing()[1]) == 48
    task = task_of("NMT-v0", data=benchmarks, multi_fidelity=True)
    values = {"initial_lr": 0.001, "model_size": 8, "num_layers": 2, "variant": "v1"}
    score, cost = results(task, [task.space.indices_of(values | {"fidelity": n}) for n in (1, 8)])
    assert (score.tolist(), cost.tolist()) == ([60, 35], [1, 2])


@pytest.mark.parametrize("curves", [False, True])
def test_the_curves_have_their_known_values(reference, curves):
    given = {"data": reference / "data/downloads", "multi_fidelity": curves}
    assert task_of("QuickTune-v0", **given).optimum == pytest.approx(97.3506, abs=1e-4)
    assert np.isfinite(task_of("QuickTune-v0", dataset="PLK", **given).listing()[1]).sum() == 11
    assert task_of("NMT-v0", **given).optimum == pytest.approx(14.1448, abs=1e-4)
    tasks = [task_of("NMT-v0", dataset=name, **given) for name in nmt.NMTTask.dataset_names]
    assert sum(len(set(task.space.keys(task.listing()[0]))) for task in tasks) == 2483


def test_addresses_and_checksums_are_the_listed_ones(reference):
    listed = pd.read_csv(reference / "data/downloads.csv", index_col="name")
    listed["sha256"] = listed["sha256"].fillna("git:" + listed["git_blob_sha1"])
    ours: list[Download] = macro.MacroTask.downloads("cifar10")
    ours += [file for name in nb201.CLASSES for file in nb201.NB201Task.downloads(name)]
    ours += [nb201.proxy_file(name, proxy) for name in nb201.CLASSES for proxy in nb201.PROXIES]
    ours += [file for name in transnas.DATASETS for file in transnas.TransNASTask.downloads(name)]
    ours += [nb201.short_schedule()]
    ours += quicktune.QuickTuneTask.downloads("APL") + nmt.NMTTask.downloads("fr-en")
    ours += [
        file for name in lcbench.DATASETS for file in lcbench.LCBenchTask.downloads(name, True)
    ]
    found = {
        name: {"address": url, "sha256": check}
        for url, name, _, check, _ in map(dataclasses.astuple, ours)
    }
    assert found == listed.loc[list(found), ["address", "sha256"]].to_dict("index")


@pytest.mark.parametrize(
    ("env_id", "name"),
    [
        ("NBMacro-v0", "nas-bench-macro_cifar10.json"),
        ("QuickTune-v0", "quicktune-costs.json"),
        ("NMT-v0", "nmtlc.pickle"),
        ("NB201-v0", "nb201-devices-cifar10.csv"),
        ("LCBench-v0", "lcbench-Fashion-MNIST-results.parquet"),
    ],
)
def test_a_missing_or_damaged_file_is_named(benchmarks, tmp_path, env_id, name):
    folder = Path(shutil.copytree(benchmarks, tmp_path / "data"))
    (folder / name).write_bytes((folder / name).read_bytes()[:900])
    with pytest.raises(DataError, match=f"{name} is damaged"):
        gym.make(env_id, data=folder)
    (folder / name).unlink()
    with pytest.raises(DataError, match=f"lacks {name}"):
        gym.make(env_id, data=folder)


def test_without_the_package_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"pip install '.\[tabular\]'"):
        gym.make("HPOLib-v0")


def write_nats(folder, index, extra=None):
    """Two runs of each schedule. Every "ori-test" score is 99."""

    def run(dataset, epochs, seed):
        validated = range(epochs) if dataset != "cifar100" or epochs == 12 else [epochs - 1]
        scores = {f"x-valid@{e}": epochs / 10 + e / 4 + seed for e in validated}
        scores |= {f"x-test@{e}": 7.0 for e in validated} | {
            f"ori-test@{e}": 99 for e in range(epochs)
        }
        times = dict.fromkeys(range(epochs), 3.0)
        return {"eval_acc1es": scores, "train_times": times, "latency": [np.float64(0.5)]}

    names = [(name, seed) for name in ("cifar10-valid", "cifar10", "cifar100") for seed in (0, 2)]
    stored = {
        str(epochs): {
            "arch_str": nb201.to_string(nb201.from_index(index)),
            "all_results": {(name, seed): run(name, epochs, seed) for name, seed in names},
            "extra": extra,
        }
        for epochs in (12, 200)
    }
    (folder / f"{index:06}.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(stored)))


def test_nats_gives_only_validation_scores_at_each_level(tmp_path):
    for index in (5, 900):
        write_nats(tmp_path, index)
    cell = nb201.from_index(900)
    task = task_of("NB201-v0", data=tmp_path, multi_fidelity=True)
    assert (task.space.fidelity.levels, task.space.fidelity.carries_on) == (
        tuple(range(1, 201)),
        True,
    )
    np.testing.assert_array_equal(results(task, [[*cell, 0], [*cell, 8]]), [[21, 23], [3, 27]])
    assert task.space.keys(np.array([[*nb201.from_index(6), 0]])).item() < 0

    task = task_of("NB201-v0", dataset="cifar100", data=tmp_path, multi_fidelity=True)
    assert (task.space.fidelity.levels, task.space.fidelity.carries_on) == ((12, 200), False)
    both = np.array([[*cell, 0], [*cell, 1]])
    np.testing.assert_allclose(results(task, both), [[4.95, 70.75], [36, 600]])
    assert task.test(both).tolist() == [7, 7]


def test_a_pickle_of_more_than_data_is_refused(tmp_path):
    write_nats(tmp_path, 0, extra=Path("anything"))
    with pytest.raises(DataError, match=r"asks for pathlib.*not plain data"):
        gym.make("NB201-v0", data=tmp_path)


def test_curves_need_the_nats_folder(benchmarks):
    with pytest.raises(ArgumentError, match="NATS-tss"):
        gym.make("NB201-v0", data=benchmarks, multi_fidelity=True)


def test_the_makers_nats_files_agree_with_the_other_sources(reference, downloads):
    folder = reference / "data/nats-sample"
    short = task_of("NB201-v0", data=folder, epochs=12, noise="run", multi_fidelity=True)
    score, cost = results(short, [[*nb201.from_index(0), 11]] * 20)
    assert (62.712, 86.653) in zip(score.round(3), cost.round(3), strict=True)
    for dataset in nb201.CLASSES:
        nats, other = (task_of("NB201-v0", dataset=dataset, data=d) for d in (folder, downloads))
        cells = nats.listing()[0]
        assert list(map(nb201.to_index, cells.tolist())) == [0, 11, 284]
        np.testing.assert_allclose(results(nats, cells), results(other, cells))
        np.testing.assert_allclose(nats.test(cells), other.test(cells))
        np.testing.assert_allclose(
            nats.metrics(cells), other.named_metrics(cells, nats.metric_names)
        )
