"""NASTable-v0 on other tools' exports, on sampled settings, and on learning curves."""

import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from nas_benchmarks import search
from nas_gym import ArgumentError, DataError
from nas_gym.tables.task import TableTask
from test_benchmarks import results

GRID = list(itertools.product([2, 4, 8], [0.01, 0.1]))


@pytest.fixture
def table(tmp_path):
    def build(rows, delimiter=",", **arguments):
        path = samples.write_csv(tmp_path / "runs.csv", rows, delimiter=delimiter)
        return TableTask(path, **arguments)

    return build


def values(task):
    return {name: list(listed) for name, listed in task.space.choices.items()}


def test_scikit_learns_results_read_as_they_are(tmp_path, caplog):
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    x = np.random.default_rng(0).random((60, 3))
    grid = {"max_depth": [None, 1, 10, 2], "max_features": ["sqrt", None]}
    fitted = GridSearchCV(DecisionTreeClassifier(random_state=0), grid, cv=2).fit(x, x.sum(1) > 1.5)
    pd.DataFrame(fitted.cv_results_).to_csv(tmp_path / "grid.csv")
    task = TableTask(tmp_path / "grid.csv", "mean_test_score")
    assert values(task) == {"param_max_depth": ["", 1, 2, 10], "param_max_features": ["", "sqrt"]}
    assert task.optimum == fitted.best_score_
    (line,) = caplog.messages
    assert "the choices are param_max_depth, param_max_features" in line


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_a_count_and_a_share_that_scikit_learn_writes_alike_stay_apart(tmp_path, ending):
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    x = np.random.default_rng(0).random((60, 3))
    grid = {"min_samples_leaf": [1, 0.2], "max_features": [1.0, 1]}
    fitted = GridSearchCV(DecisionTreeClassifier(random_state=0), grid, cv=2).fit(x, x[:, 1] > 0.5)
    frame = pd.DataFrame(fitted.cv_results_)
    frame.to_csv(tmp_path / "grid.csv")
    frame.to_json(tmp_path / "grid.json", orient="records")
    task = TableTask(tmp_path / f"grid.{ending}", "mean_test_score")
    assert values(task) == {"param_max_features": ["1", "1.0"], "param_min_samples_leaf": [0.2, 1]}
    assert sorted(task.listing()[1]) == pytest.approx(sorted(frame["mean_test_score"]))


def test_optunas_failed_and_pruned_trials_are_left_out_aloud(table, caplog):
    header, *rows = samples.optuna_table()
    task = table([header, *rows], score="value", cost="duration", match="nearest", minimise=False)
    assert (task.space.names, len(task.listing()[0])) == (("params_depth", "params_rate"), 38)
    assert task.optimum == max(row[1] for row in rows if row[-1] == "COMPLETE")
    assert task.space.choices["params_rate"].log
    assert sorted(results(task, task.listing()[0])[1])[:4] == [60.5, 61.5, 62.5, 64.5]
    assert "2 of 40 rows: 1 with state FAIL, 1 with state PRUNED" in caplog.text


def test_mlflows_search_runs_read_as_they_are(table):
    header = ["run_id", "status", "metrics.acc", "metrics.loss", "params.depth", "params.rate"]
    rows = [[f"r{k}", "FINISHED", k / 10, 1 - k / 10, *setting] for k, setting in enumerate(GRID)]
    rows += [["parent", "FINISHED", "", "", "", ""], ["r9", "KILLED", 0.9, 0.1, 16, 0.1]]
    task = table([header, *rows], score="metrics.acc")
    assert values(task) == {"params.depth": [2, 4, 8], "params.rate": [0.01, 0.1]}


@pytest.mark.parametrize("parameters", [["", "", ""], ["", "", 6], [2, 0.01, ""]])
def test_a_parent_run_of_mlflow_is_no_run(table, parameters):
    header = ["run_id", "tags.mlflow.parentRunId", "score", "params.x", "params.lr", "params.n"]
    rows = [[f"r{k}", "top", k / 10, *setting, ""] for k, setting in enumerate(GRID)]
    task = table([header, ["top", "", 0.5, *parameters], *rows])
    assert values(task) == {"params.x": [2, 4, 8], "params.lr": [0.01, 0.1]}
    assert sorted(task.listing()[1]) == [k / 10 for k in range(6)]


def test_a_score_with_no_choices_is_refused_unless_blanks_are_values(table):
    rows = [["depth", "clip", "score"], [2, 1, 0.1], [4, 1, 0.2], ["", "", 0.3]]
    with pytest.raises(DataError, match=r"line 4.*has no choices"):
        table(rows)
    assert table([*rows, ["", 1, 0], [2, "", 0]]).optimum == 0.3


def test_a_halving_search_is_not_averaged_over_its_rounds(table):
    header = ["iter", "n_resources", "param_trees", "param_c", "mean_test_score"]
    rows = [header, [0, 20, 20, 1, 0.5], [0, 20, 20, 2, 0.8], [1, 60, 60, 1, 0.7]]
    task = table(rows, score="mean_test_score", fidelity="n_resources")
    assert (task.space.names, task.optimum) == (("param_c", "fidelity"), 0.7)
    assert table(rows, score="mean_test_score").optimum == 0.7
    with pytest.raises(DataError, match="set fidelity=n_resources"):
        table([row[:2] + row[3:] for row in rows], score="mean_test_score")


@pytest.mark.parametrize(
    "own", ["Name,State,Notes,Created,Runtime", "Run ID,Status,Source Type,Start Time,Duration"]
)
def test_a_web_export_loses_the_tools_columns_and_asks_about_the_rest(table, own):
    header = [*own.split(","), "depth", "rate", "score"]
    rows = [[f"r{k}", "finished", "-", k, k, *setting, k / 10] for k, setting in enumerate(GRID)]
    assert table([header, *rows]).space.names == ("depth", "rate")
    with pytest.raises(DataError, match=r"'stalls' may be ids or metrics.*choices=depth,rate$"):
        table([[*header, "stalls"], *([*row, 5 + (row[3] == 2)] for row in rows)])


def test_a_sampled_rate_is_never_advised_away(table):
    rates = np.random.default_rng(0).random(30).tolist()
    rows = [[k % 7, k % 2, rate, rate / 2] for k, rate in enumerate(rates)]
    with pytest.raises(DataError, match="set match=nearest") as caught:
        table([["depth", "norm", "rate", "score"], *rows])
    assert "choices=" not in str(caught.value)
    task = table(
        [["trial", "depth", "norm", "rate", "score"], *([k, *r] for k, r in enumerate(rows))],
        match="nearest",
    )
    assert task.space.names == ("depth", "norm", "rate")


def test_a_name_is_as_far_as_a_whole_range(table):
    rows = [["kind", "x", "score"], ["a", 0, 1], ["b", 9, 2], ["c", 10, 3], ["c", "", 4]]
    task = table(rows, match="nearest")
    asked = [
        {"kind": "a", "x": 9},
        {"kind": "b", "x": 10},
        {"kind": "c", "x": 0},
        {"kind": "c", "x": ""},
    ]
    assert results(task, list(map(task.space.indices_of, asked)))[0].tolist()[::3] == [1, 4]
    assert results(task, [task.space.indices_of(asked[1])])[0].item() == 2


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1 days 00:01:02.5", 86_462.5),
        ("7.6s", 7.6),
        ("P1DT0H1M2.5S", 86_462.5),
        ("1.5min", 90),
        ("350ms", 0.35),
        ("1h 2m 3s", 3723),
        ("0:01:02", 62),
        ("2 days, 0:00:01", 172_801),
    ],
)
def test_a_duration_is_a_cost_in_seconds(table, text, seconds):
    task = table([["a", "score", "time"], [1, 1, text]], cost="time")
    assert (task.mean_cost, task.cost_unit) == (pytest.approx(seconds), "seconds")


@pytest.mark.parametrize(
    ("delimiter", "score", "cells", "wanted"),
    [
        (",", "0.5", ["20", "", "5", "10", "10.0", "None"], ["", "None", 5, 10, 20]),
        ("\t", "0.5", ["64,10", "64,100", "128,32"], ["128,32", "64,10", "64,100"]),
        ("\t", "0.5", ["500", "1,000", "1"], ["1", "1,000", "500"]),
        (";", "0,5", ["1", "1.000"], ["1", "1.000"]),
        ("\t", "0,5", ["0,1", "0,01", "1,125", "2"], [0.01, 0.1, 1.125, 2]),
        ("|", "5", ["0,1", "0,01"], [0.01, 0.1]),
        (",", "0,5", ["0,1", "0,01"], [0.01, 0.1]),
    ],
)
def test_numbers_stay_numbers_and_no_guess_merges_two_values(
    table, delimiter, score, cells, wanted
):
    task = table([["x", "score"], *([cell, score] for cell in cells)], delimiter)
    assert values(task) == {"x": wanted}


@pytest.mark.parametrize(
    ("score", "cells"),
    [("0,5", ["64,10", "64,100"]), ("0.5", ["3.1", "3.10"]), ("1", ["Op", "op"])],
)
def test_values_that_may_be_one_are_refused_unless_a_tool_wrote_them(table, score, cells):
    rows = [[cell, score] for cell in cells]
    with pytest.raises(DataError, match="spell them alike"):
        table([["x", "score"], *rows], ";", choices="x")
    assert values(table([["config/x", "score"], *rows], ";")) == {"config/x": cells}


@pytest.mark.parametrize(("score", "cost"), [("0.5", "1,200"), ("0,5", "1.200"), ("5", "1,200")])
def test_a_mark_that_may_be_of_thousands_needs_the_argument(table, score, cost):
    rows = [["x", "score", "cost"], [1, score, cost]]
    with pytest.raises(DataError, match=r"line 2.*set decimal"):
        table(rows, "\t", cost="cost")
    assert table(rows, "\t", cost="cost", decimal=".,".replace(cost[1], "")).mean_cost == 1200


def rewards(path, scores, **arguments):
    samples.write_csv(path, [["x", "score"], *enumerate(scores)])
    envs = gym.make_vec("NASTable-v0", len(scores), data=path, **arguments)
    envs.reset(seed=0)
    return envs.step(np.arange(len(scores))[:, None])[1]


@pytest.mark.parametrize("reward", ["raw", "log", "cube"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("diverged", [[1e30], [1e3, 1e6, 1e30], np.geomspace(1e20, 1e30, 60)])
def test_diverged_runs_leave_the_rewards_in_order_and_apart(tmp_path, reward, sign, diverged):
    losses = np.concatenate([np.linspace(0.2, 0.9, 30), diverged])
    found = rewards(tmp_path / "a.csv", (sign * losses).tolist(), minimise=sign > 0, reward=reward)
    assert (np.diff(found.astype(np.float32)) < 0).all()
    assert found[-1] >= 0
    assert found[0] - found[29] > found[0] / 2


@given(st.lists(st.floats(0.01, 0.9), min_size=2, max_size=20))
def test_without_them_the_reward_is_the_worst_score_less_the_score(tmp_path_factory, losses):
    found = rewards(tmp_path_factory.mktemp("table") / "a.csv", losses, minimise=True)
    np.testing.assert_array_equal(found, max(losses) - np.array(losses))


def test_the_legacy_reading_is_the_released_one(table):
    rows = [
        ["x", "y", "state", "score"],
        ["64,10", "", "PRUNED", 1e30],
        ["64,100", 5, "COMPLETE", 1],
        ["2", 10, "COMPLETE", 2],
    ]
    task = table(rows, "\t", minimise=True, **TableTask.old_arguments[1])
    assert values(task) == {"x": [2, 64.1], "y": ["", "10", "5"], "state": ["COMPLETE", "PRUNED"]}
    assert (task.zero, task.tail) == (1e30, 0)
    assert list(task.protocol) == [
        "checksum",
        "score",
        "cost",
        "test",
        "choices",
        "minimise",
        "noise",
    ]


def test_a_resumed_run_keeps_the_reading_that_it_began_with(table):
    rows = [["id", "x", "seed", "fixed", "status", "loss"]]
    rows += [[0, 1, 0, 7, "done", 2], [1, 1, 1, 7, "done", "nan"], [2, 1, 1, 7, "done", 4]]
    rows += [[3, 2, 0, 7, "timeout", 1], [4, 2, 1, 7, "done", 3]]
    task = table(rows, score="loss", choices="x,fixed", **TableTask.old_arguments[3])
    assert (values(task), task.minimise) == ({"x": [1, 2], "fixed": [7]}, False)
    assert (sorted(task.listing()[1]), task.protocol["rows_left_out"]) == ([2, 3], 1)
    task = table(rows, score="loss", **TableTask.old_arguments[3])
    assert task.space.names == ("x", "seed", "fixed", "status")
    task = table(CURVES, fidelity="epoch", choices="x", **TableTask.old_arguments[2])
    np.testing.assert_equal(results(task, [[2, 0], [2, 2]]), [[0.3, np.nan], [1, 9]])


def test_metrics_are_not_choices_and_may_be_missing(table):
    rows = [["x", "score", "size", "test"], [1, 0.5, 10, 1], [1, 0.7, 20, 1], [2, 0.9, "", 1]]
    task = table(rows, metrics="size", test="test")
    np.testing.assert_array_equal(task.metrics(np.array([[0], [1]])), [[15], [np.nan]])
    with pytest.raises(ArgumentError, match="must not name the test column"):
        table(rows, metrics="size,test", test="test")


def test_the_data_sets_of_a_file_share_one_space(table, tmp_path):
    rows = [["set", "x", "score"], ["a", 1, 0.1], ["a", 2, 0.2], ["b", 3, 0.7], ["b", 2, 0.8]]
    a, b = (table(rows, dataset_column="set", dataset=name) for name in "ab")
    assert (values(a), a.optimum, values(b), b.optimum) == ({"x": [1, 2, 3]}, 0.2, values(a), 0.8)
    assert a.protocol != b.protocol
    assert a.datasets({"data": tmp_path / "runs.csv", "dataset_column": "set"}) == ("a", "b")
    with pytest.raises(ArgumentError, match="dataset must be one of 'a', 'b', not None"):
        table(rows, dataset_column="set")


CURVES = [
    ["x", "epoch", "score", "seconds"],
    *([1, 1, 0.9, 5], [1, 3, 0.5, 15], [1, 9, 0.6, 45]),
    *([2, 1, 0.2, 2], [2, 3, "nan", 6], [2, 9, "inf", ""]),
    [3, 1, 0.3, 4],
]


@pytest.mark.parametrize(("short_curves", "last"), [("failed", np.nan), ("finished", 0.3)])
def test_a_short_curve_ends_as_the_user_says_and_at_its_own_cost(table, short_curves, last):
    every = list(np.ndindex(3, 3))
    with pytest.raises(DataError, match=r"1 of 3 runs.*short_curves=finished.*short_curves=failed"):
        table(CURVES, fidelity="epoch")
    arguments = {"fidelity": "epoch", "short_curves": short_curves}
    task = table(CURVES, cost="seconds", **arguments)
    score, cost = results(task, every)
    assert (task.space.fidelity.levels, task.optimum) == ((1, 3, 9), 0.6)
    np.testing.assert_array_equal(score, [0.9, 0.5, 0.6, 0.2, np.nan, np.nan, 0.3, last, last])
    assert cost.tolist() == [5, 15, 45, 2, 6, 6, 4, 4, 4]
    assert results(table(CURVES, **arguments), every)[1].tolist() == [1, 3, 9, 1, 3, 9, 1, 1, 1]

    full = table(CURVES, cost="seconds", multi_fidelity=False, **arguments)
    assert np.nansum(full.listing()[1]) == np.nansum([0.6, last])


def test_a_status_or_a_choice_of_epochs_says_how_a_short_curve_ended(table):
    header = ["x", "epoch", "score", "status"]
    rows = [[1, 1, 0.1, "running"], [1, 2, 0.2, "running"], [1, 3, 0.3, "done"]]
    rows += [[2, 1, 0.4, "running"], [2, 2, 0.5, "done"], [3, 1, 0.6, "pruned"]]
    rows += [[4, 1, 0.7, "timeout"], [4, 3, 0.8, "timeout"]]
    score, _ = results(table([header, *rows], fidelity="epoch"), list(np.ndindex(4, 3)))
    wanted = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.5], [0.6, np.nan, np.nan], [0.7, 0.7, np.nan]]
    np.testing.assert_array_equal(score, np.ravel(wanted))
    planned = [[total, epoch, epoch / total**2] for total in (2, 4) for epoch in range(total)]
    assert table([["max_epochs", "epoch", "score"], *planned], fidelity="epoch").optimum == 0.25


def test_repeated_runs_of_unequal_length_each_give_their_last_point(table):
    header = ["x", "epoch", "score", "seed"]
    rows = [header, [1, 1, 0.1, 0], [1, 2, 0.2, 0], [1, 1, 0.3, 1], [1, 2, 0.4, 1], [1, 3, 0.8, 1]]
    arguments = {"fidelity": "epoch", "short_curves": "finished"}
    task = table(rows, **arguments)
    assert (task.optimum, task.mean_cost) == (0.5, 2.5)
    rows = [row[:3] for row in rows]
    assert table(rows, **arguments).optimum == 0.5
    with pytest.raises(DataError, match="add a column 'run'"):
        table([rows[0], *sorted(rows[1:])], **arguments)


def test_a_cost_that_is_not_a_total_is_refused(table):
    with pytest.raises(DataError, match="must be the total"):
        table(
            [CURVES[0], *([*row[:3], 5] for row in CURVES[1:-1])], fidelity="epoch", cost="seconds"
        )


def test_a_metric_that_changes_along_the_curves_is_not_taken_for_a_choice(table):
    header, *rows = samples.curves_table()
    rows = [[*row, row[1] / (1 + row[2] // 5)] for row in rows]  # As a scheduler lowers it.
    with pytest.raises(DataError, match="points of curves: set fidelity=epoch"):
        table([[*header, "lr"], *([*row[:-1], row[-1] / row[2]] for row in rows)])
    with pytest.raises(DataError, match="a column may change with 'epoch'"):
        table([[*header, "lr"], *rows], fidelity="epoch", cost="seconds", match="nearest")


def test_the_order_of_the_rows_changes_no_search(tmp_path):
    header, *rows = samples.curves_table()
    found = []
    for order in (rows, rows[::-1]):
        path = samples.write_csv(tmp_path / "a.csv", [header, *order])
        arguments = {"data": path, "fidelity": "epoch", "cost": "seconds", "metrics": "latency"}
        found.append(
            search("NASTable-v0", "random", queries=6, env_kwargs=arguments).history["choices"]
        )
    np.testing.assert_equal(*found)


def test_taskset_has_its_curves(reference):
    path = reference / "data/tables/taskset.parquet"
    source = pd.read_parquet(path).query("task == task.iloc[0]")
    arguments = {"dataset_column": "task", "dataset": source["task"].iloc[0], "fidelity": "step"}
    task = TableTask(path, "valid_loss", "test_loss", minimise=True, match="nearest", **arguments)
    assert (len(task.space.names), len(task.listing()[0])) == (9, 1000)
    assert task.optimum == source.query("step == 50")["valid_loss"].min()
    for _, row in source.iloc[::5003].iterrows():
        choices = task.space.indices_of(
            {**row[list(task.space.names[:-1])], "fidelity": row["step"]}
        )
        np.testing.assert_equal(
            np.ravel(results(task, [choices])), [row["valid_loss"], row["step"]]
        )
