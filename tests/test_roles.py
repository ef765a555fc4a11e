"""The roles of a table's columns: the result is right, or a refusal's advice leads to it."""

import itertools
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import samples
from nas_benchmarks import compare, search, train
from nas_gym import DataError, Objective
from nas_gym.tables.headers import Role, lower_is_better, role_by_name, split_named_in
from nas_gym.tables.task import TableTask

NAMES = {
    Role.SEED: "seed, Seed_ID, dataSeed, model_seed, clf__random_state, fold, repeat, "
    "inner_fold, fold_no, cv_split_idx, rng_key, randState, seed_val, data_rng",
    Role.RUN: "run, trial_id, Run ID, jobid",
    Role.ID: "id, Unnamed: 0, config_id, name",
    Role.NOTE: "hostname, created_at, output_dir",
    Role.STATUS: "status, trial_status, exit_code",
    Role.PROGRESS: "epoch, global_step, _step, training_iteration",
    Role.METRIC: "test, TESTACC, val_f1, top-1, error_rate, train time (s), best_epoch, n_params",
    Role.CHOICE: "lr, learningRate, num_layers, weight_decay, x1, max_epochs, edge_0_1, l2",
    Role.UNKNOWN: "loss_weight, model_size, grad_norm, final_lr, hidden_state, epochs, y, foo",
}


@pytest.mark.parametrize("role", NAMES)
def test_a_name_gives_a_role_only_if_all_of_it_points_one_way(role):
    for name in NAMES[role].split(", "):
        assert role_by_name(name) is role_by_name(name.upper()) is role, name


@pytest.mark.parametrize(
    ("lower", "names"),
    [
        (True, "val_loss, valLoss, logloss, top1_error, brier_score, neg_log_likelihood, RMSE"),
        (False, "score, validation, metrics.acc, episode_reward_mean, neg_log_loss, val_f1"),
        (None, "value, values_0, objective, y, seconds, test_time, error_accuracy, risk_score"),
        (None, "1-auc, val_100 - acc, 1/f1, -reward, one_minus_iou, delta_acc, loss_reduction"),
        (None, "acc_std, recall_gap, time_to_accuracy, 1-error, forgotten_accuracy"),
        (False, "top-1-acc, cifar10-acc, f1-score, mAP@50, env_runners/episode_return_mean"),
    ],
)
def test_a_name_gives_a_direction_only_if_it_says_one(lower, names):
    assert {name: lower_is_better(name) for name in names.split(", ")} == dict.fromkeys(
        names.split(", "), lower
    )


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("test", "testf1, TESTAUPR, auprTest, hold_out_auc, tst.loss, test_acc_at_best_val"),
        ("training", "trainloss, trn_f1, Training accuracy"),
        ("validation", "valacc, train/val_loss, eval_f1, dev"),
        (None, "latest_acc, trainable_params, value, interval"),
    ],
)
def test_a_name_says_which_data_a_score_is_of(split, names):
    assert [name for name in names.split(", ") if split_named_in(name) != split] == []


@pytest.fixture
def table(tmp_path):
    def build(columns, **arguments):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        return TableTask(tmp_path / "t.csv", **arguments)

    return build


def scores(task):
    """The full result of each architecture by its values, or None if that is a failed one."""
    return {
        tuple(v for k, v in task.space.values_of(row).items() if k != "fidelity"): (
            None if np.isnan(score) else round(score, 6)
        )
        for row, score in zip(task.listing()[0].tolist(), task.listing()[1], strict=True)
    }


# For each tool: the prefix of a parameter, its id, its status, and its other columns.
TOOLS = {
    "none": ("", "run", "status", []),
    "Optuna": ("params_", "number", "state", ["datetime_start"]),
    "Ray Tune": ("config/", "trial_id", None, ["pid", "date"]),
    "MLflow": ("params.", "run_id", "status", ["start_time", "tags.mlflow.runName"]),
    "Syne Tune": ("config_", "trial_id", None, ["st_tuner_time", "st_worker_timestamp"]),
    "W&B": ("", "Name", "State", ["Created", "Runtime"]),
    "Ax": ("", "trial_index", "trial_status", ["arm_name"]),
}


def made_up_sweep(rng):
    """Return a table's rows, the arguments that a user begins with, what that user would answer
    if asked, and each architecture's true result."""

    def pick(*options):
        return options[rng.integers(len(options))]

    tool = pick("none", "none", *TOOLS)
    prefix, run_id, status, own = TOOLS[tool]
    names = [prefix + k for k in pick(["lr", "depth"], ["foo", "bar baz"], ["width", "tiles"])]
    settings = pick(
        list(itertools.product([0.1, 0.2, 0.4], [1, 2, 3, 4])),
        [(round(rng.random(), 6), int(rng.integers(1, 4))) for _ in range(12)],
    )
    score, minimise = pick(("accuracy", False), ("val_loss", True), ("value", pick(True, False)))
    seeds = pick([0], [0, 1, 2])
    seed_step = pick(0, 10)  # Every run may have a seed of its own.
    has_curves = tool in ("none", "Ray Tune", "Syne Tune") and pick(True, False)
    has_status = status and (tool != "none" or pick(True, False))
    short_curves = pick(None, "finished", "failed") if has_curves else None
    metrics = rng.permutation(["test_score", "seconds", "gap", "n_params"])[: rng.integers(4)]
    extras = rng.permutation(["constant", "twin", "id"])[: rng.integers(4)]

    is_grid = len(set(dict(settings))) == 3
    seed_names = ["seed", "outer_fold", "rng_key", "seed_of_net"]
    if is_grid and not prefix:
        seed_names.append("draw")
    seed_name = prefix + pick(*seed_names)
    epoch_name = pick("epoch", "t") if tool == "none" and is_grid and not short_curves else "epoch"
    has_twin = "twin" in extras and epoch_name == "epoch"
    split_name = pick(None, None, "stage", "on")
    status_values = ("finished", "cancelled")
    if tool == "none":
        status, *status_values = pick(
            ("status", *status_values), ("completed", "Y", "N"), ("rc", 0, 9), ("bad", "no", "yes")
        )

    rows, truth = [], {}
    for place, setting in enumerate(settings):
        length = 4 - (short_curves is not None and place % 3 == 1)
        fate = "done" if place < 2 else pick(*["done"] * 4, "diverged", "cancelled")
        if fate == "cancelled" and not has_status:
            fate = "done"
        if length < 4 and short_curves == "failed":
            fate = "cancelled"
        finals = rng.random(len(seeds)).round(3)
        if fate == "done":
            truth[setting] = round(finals.mean(), 6)
        for seed, final in zip(seeds, finals, strict=True):
            for epoch in range(1 if has_curves else length, length + 1):
                row = dict(zip(names, setting, strict=True))
                row[score] = final + (length - epoch) * (1 if minimise else -1) * rng.uniform(
                    0.9, 1
                )
                if (fate, seed, epoch) == ("diverged", 0, length):
                    row[score] = np.nan
                row |= {name: rng.random() for name in [*metrics, *own]}
                if len(seeds) > 1 or seed_step:
                    row[seed_name] = seed + seed_step * place
                if has_curves:
                    row |= {epoch_name: epoch} | ({"seen": 500 * epoch} if has_twin else {})
                if has_status:
                    row[status] = status_values[fate == "cancelled"]
                if tool != "none" or "id" in extras:
                    row[run_id] = 10 * place + seed
                if "constant" in extras:
                    row[f"{prefix}mode"] = "fast"
                if split_name:
                    rows.append(row | {split_name: "test", score: row[score] + 0.1})
                    row[split_name] = "val"
                rows.append(row)
    frame = pd.DataFrame(rows).sample(frac=1, random_state=rng)
    frame = frame[rng.permutation(frame.columns)]
    frame = frame.rename(columns=pick(str, str.upper))
    answers = {"minimise": minimise, "short_curves": short_curves, "choices": names}
    answers |= {"repeats": seed_name, "fidelity": epoch_name, "dataset_column": split_name}
    answers |= {"dataset": "val", "status": status, "finished": str(status_values[0])}
    begun = {"score": score} | pick({}, {"choices": names}) | pick({}, {"match": "nearest"})
    return frame, begun, answers, truth


def advice_in(message, answers):
    """Return what a refusal says to set. The user answers only where it asks."""
    found = re.findall(r"(\w+)=('[^']*'|[^\s,]+(?:,[^\s,]+)*)", message)
    advice = {key: shlex.split(value)[0] for key, value in found}
    if len(advice) < len(found):  # It offers two values.
        return {key: answers[key] for key in advice}
    if asked := re.search(r"Set (choices|finished) to", message):
        return {asked[1]: answers[asked[1]]}
    if " if " in message or "If it is" in message:  # It offers several readings of a column.
        true = {k: ",".join(v) if k == "choices" else str(v) for k, v in answers.items()}
        return {
            key: value
            for key, value in advice.items()
            if sorted(value.lower().split(",")) == sorted(true.get(key, "").split(","))
        }
    if "minimise" in advice:
        advice["minimise"] = advice["minimise"] == "True"
    return advice


@pytest.mark.parametrize("block", range(2))
def test_following_any_advice_gives_the_right_result(table, block):
    for seed in range(50 * block, 50 * block + 50):
        frame, arguments, answers, truth = made_up_sweep(np.random.default_rng(seed))
        task = None
        while task is None:
            try:
                task = table(frame, **arguments)
            except DataError as error:
                advice = advice_in(str(error), answers)
                assert advice.keys() - arguments.keys(), (seed, error)
                arguments |= advice
        names = [name.lower() for name in task.space.names if name != "fidelity"]
        assert sorted(names) == sorted(answers["choices"]), seed
        order = 1 if names == answers["choices"] else -1
        found = {key[::order]: score for key, score in scores(task).items() if score is not None}
        assert (found, task.minimise) == (pytest.approx(truth, abs=2e-6), answers["minimise"]), seed


def test_an_export_of_optuna_has_optunas_winner(tmp_path):
    import optuna

    def objective(trial):
        trial.suggest_int("seed", 0, 99)
        trial.suggest_int("fixed", 3, 3)
        trial.set_user_attr("test", trial.number)
        return trial.suggest_float("shift", -1, 1) ** 2 if trial.number != 3 else np.nan

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 8)
    study.trials_dataframe().to_csv(tmp_path / "trials.csv")
    with pytest.raises(DataError, match=r"minimise=True if it is lower, or minimise=False"):
        TableTask(tmp_path / "trials.csv", "value")
    task = TableTask(tmp_path / "trials.csv", "value", minimise=True)
    assert (task.space.names, task.optimum) == (("params_shift",), study.best_value)


def test_a_searchs_own_frame_is_a_table(table):
    objective = Objective({"depth": [1, 2], "op": ["a", "b"]}, lambda depth, op: depth + len(op))
    frame = search(objective, "random", queries=4, workers=0).to_frame()
    assert scores(table(frame)) == {(1, "a"): 2, (1, "b"): 2, (2, "a"): 3, (2, "b"): 3}


@pytest.mark.parametrize(
    "status",
    [
        {"status": ["done", "TrialState.COMPLETE", "a new word", ""]},
        {"outcome": ["ok", "ok", "stalled", "stalled"]},
        {"how": ["finished", "finished", "killed", "killed"]},
        {"exit_code": [0, 0, 137, 1]},
        {"is_finished": [True, True, False, False]},
        {"diverged": [0, 0, 1, 1]},
    ],
)
def test_only_a_status_that_means_finished_counts(table, status):
    assert scores(table({"x": range(4), "score": range(4)} | status)) == {(0,): 0, (1,): 1}


def test_the_user_may_say_which_statuses_mean_finished(table):
    columns = {"x": [1, 2], "status": ["fertig", "kaputt"], "score": [1, 2]}
    with pytest.raises(DataError, match=r"Set finished to .* 'fertig', 'kaputt'"):
        table(columns)
    assert scores(table(columns, finished="fertig")) == {(1,): 1}


@pytest.mark.parametrize("noise", ["mean", "run"])
def test_a_failure_counts_against_its_architecture_unless_it_was_run_again(table, noise):
    columns = {"x": [1, 1, 2, 2, 3, 3, 4, 4], "seed": [0, 1, 0, 1, 0, 0, 0, 1]}
    columns["status"] = ["ok", "ok", "ok", "failed", "failed", "ok", "ok", "running"]
    columns["score"] = [9, np.inf, 8, 8, 0, 7, 6, 0]
    task = table(columns, noise=noise)
    assert (scores(task), task.optimum) == ({(1,): None, (2,): None, (3,): 7, (4,): 6}, 7)


def test_failed_architectures_work_with_limits_fronts_and_a_past(tmp_path):
    rows = [[task, x, np.nan if x == 5 else x / 10, x] for task in "ab" for x in range(1, 6)]
    path = samples.write_csv(tmp_path / "t.csv", [["task", "x", "score", "size"], *rows])
    arguments = {"data": path, "dataset_column": "task", "metrics": "size"}
    train("NASTable-v0", "bayes", env_kwargs=arguments, out=tmp_path / "prior")
    for goal, best in ({}, 0.4), ({"limit": "size>=2"}, 0.4), ({"objectives": "score,size"}, 0.4):
        given = arguments | goal | {"dataset": "a"}
        found = compare("NASTable-v0", ["random", "bayes"], seeds=1, queries=5, env_kwargs=given)
        assert [(r.score, r.regret) for (r,) in found.records.values()] == [(best, 0)] * 2


@pytest.mark.parametrize("name", ["width", "machine_kind", "cost"])
def test_rows_are_averaged_over_a_column_that_was_set_only_if_the_user_says_so(table, name):
    columns = {"depth": [1, 1, 2, 2], name: [1, 2, 1, 2], "score": [1, 2, 3, 5]}
    with pytest.raises(DataError, match=f"would be averaged, though they differ in '{name}'"):
        table(columns, choices="depth")
    assert scores(table(columns, repeats=name)) == {(1,): 1.5, (2,): 4}


GRID = pd.DataFrame(itertools.product([0.1, 0.2, 0.4], [1, 2, 3, 4]), columns=["lr", "depth"])
GRID["score"] = np.random.default_rng(0).permutation(12) / 20 + 0.2
TRUTH = {(lr, depth): round(score, 6) for lr, depth, score in GRID.itertuples(index=False)}


def stacked(name, values, gains):
    """The grid once for each value of another column, with that gain added to its scores."""
    parts = zip(values, gains, strict=True)
    return pd.concat([GRID.assign(**{name: v}, score=GRID.score + gain) for v, gain in parts])


def refusal(table, frame, **arguments):
    with pytest.raises(DataError) as caught:
        table(frame, **arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("split", ["valid", "test"]),
        ("part", ["Dev", "Train"]),
        ("kind", ["val", "holdout"]),
        ("tag", ["val/acc", "test/acc"]),
        ("on", ["svhn_val", "svhn_test"]),
    ],
)
def test_a_table_with_a_row_for_each_split_is_searched_on_validation(table, name, values):
    frame = stacked(name, values, [0, 0.1])
    assert f"set dataset_column={name} dataset={values[0]}\n" in refusal(table, frame)
    task = table(frame, dataset_column=name, dataset=values[0])
    assert (scores(task), task.label("score", task.protocol)) == (TRUTH, "score")
    other = table(frame, dataset_column=name, dataset=values[1])
    assert split_named_in(other.label("score", other.protocol)) == split_named_in(values[1])


@pytest.mark.parametrize("name", ["metric", "variable", "name"])
def test_a_table_with_a_row_for_each_metric_has_that_metrics_direction(table, tmp_path, name):
    frame = stacked(name, ["f1", "rmse"], [0, 1])
    assert f"dataset_column={name} and dataset to one of 'f1', 'rmse'" in refusal(table, frame)
    assert scores(table(frame, dataset_column=name, dataset="f1")) == TRUTH
    assert "set minimise=True" in refusal(table, frame, dataset_column=name, dataset="rmse")
    assert TableTask.datasets({"data": tmp_path / "t.csv", "dataset_column": name}) == ()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("loss", ["hinge", "log", "squared_error"]),
        ("loss_fn", ["mse", "mae", "ce"]),
        ("metric", ["cosine", "correlation", "euclidean"]),
        ("mode", ["min", "max", "avg"]),
        ("hidden_state_size", [16, 42, 64]),
        ("split_ratio", [0.7, 0.8, 0.9]),
        ("min_samples_split", [2, 3, 4]),
        ("epochs", [10, 20, 40]),
    ],
)
def test_settings_that_resemble_other_roles_are_choices(table, name, values):
    assert table(stacked(name, values, [0, 0.01, 0.02])).space.names == ("lr", "depth", name)


@pytest.mark.parametrize(
    ("name", "values", "gains"),
    [
        ("draw", [0, 1, 2], [0, 0, 0]),
        ("s", [7, 8, 9], [0.001, 0, -0.001]),
        ("graine", [7, 1337, 2024], [-0.1, 0.1, 0]),
        ("seed_of_weights", [5, 50, 500], [-0.1, 0.1, 0]),
        ("config/fold_of_data", [5, 50, 500], [-0.1, 0.1, 0]),
    ],
)
def test_a_seed_under_an_unknown_name_is_asked_about(table, name, values, gains):
    frame = stacked(name, values, gains)
    if "/" in name:
        frame = frame.rename(columns={"lr": "config/lr", "depth": "config/depth"})
    assert f"repeats={name} if" in refusal(table, frame)
    assert scores(table(frame, repeats=name)) == TRUTH


@pytest.mark.parametrize("sign", [1, -1])
def test_an_epoch_under_an_unknown_name_is_asked_about(table, sign):
    frame = stacked("seen", [100, 200, 400], [-0.2 * sign, -0.1 * sign, 0])
    assert "fidelity=seen if" in refusal(table, frame, minimise=sign < 0)
    assert scores(table(frame, fidelity="seen", minimise=sign < 0)) == TRUTH
    assert "seen" in table(frame, minimise=sign > 0).space.names


def test_a_counted_setting_with_an_effect_of_its_own_is_a_choice(table):
    assert "tiles" in table(stacked("tiles", [1, 2, 3], [0, 0.1, 0.03])).space.names


def with_a_crash(name, usual, odd):
    """The grid, in which the first run went wrong and has the highest score."""
    return GRID.assign(**{name: [odd] + [usual] * 11}, score=[0.99, *GRID.score[1:]])


@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [
        ("exception", "", "worker lost"),
        ("error_msg", "none", "RuntimeError: no device"),
        ("end_reason", "patience", "loss exploded"),
        ("run_finished", "yes", "no"),
        ("not_converged", "F", "T"),
        ("has_nan", 0, 1),
        ("valid", True, False),
        ("returncode", 0, -9),
    ],
)
def test_a_run_that_went_wrong_never_wins(table, name, usual, odd):
    for arguments in {}, {"choices": "lr,depth"}:
        assert table(with_a_crash(name, usual, odd), **arguments).optimum == GRID.score[1:].max()


@pytest.mark.parametrize(
    ("name", "usual", "odd", "finished"),
    [
        ("notes", "baseline", "crashed at the end", None),
        ("kaputt", "N", "Y", "N"),
        ("healthy", 1, 0, "1"),
        ("nan_count", 0, 7, "0"),
        ("problem", "", "disk full", "blank"),
    ],
)
def test_a_column_that_may_be_a_status_is_asked_about(table, name, usual, odd, finished):
    frame = with_a_crash(name, usual, odd)
    assert f"status={name} if" in refusal(table, frame, choices="lr,depth")
    assert table(frame, ignore=name).optimum == 0.99
    if finished:
        assert re.search(f"Set finished to .*'{finished}'", refusal(table, frame, status=name))
    assert table(frame, status=name, finished=finished).optimum == GRID.score[1:].max()


def test_a_test_column_must_run_the_way_that_the_score_does(table):
    frame = GRID.assign(test_err=1 - GRID.score, final=-GRID.score, test_f1=GRID.score / 2)
    frame["test_loss"] = np.arange(12) % 2  # Only its name says which way it runs.
    for test in "test_err", "final", "test_loss":
        assert "runs the other way" in refusal(table, frame, test=test)
    assert table(frame, test="test_f1").optimum == 0.75
    frame = frame.rename(columns={"score": "val_loss"})
    arguments = {"score": "val_loss", "minimise": True}
    assert "runs the other way" in refusal(table, frame[:3], test="test_f1", **arguments)
    assert table(frame, test="test_loss", **arguments).optimum == 0.2


def test_a_trained_score_is_not_known_and_a_test_score_is_no_metric(table):
    frame = GRID.assign(holdoutacc=GRID.score, train_loss=GRID.score, test_ms=GRID.depth)
    assert "named like a test score" in refusal(table, frame, metrics="holdoutacc")
    assert table(frame, metrics="train_loss,test_ms").knowable() == ["test_ms"]
    old = table(frame, metrics="holdoutacc", choices="lr,depth", **TableTask.old_arguments[3])
    assert old.knowable() == ["holdoutacc"]


def test_a_metric_with_few_values_is_known_by_the_seeds(table):
    columns = {"depth": [1, 1, 2, 2], "seed": [0, 1] * 2, "stalls": [0, 1, 1, 0], "score": range(4)}
    with pytest.raises(DataError, match="whether 'stalls' were searched or measured"):
        table(columns)


def test_trials_of_ray_tune_that_ended_early_need_short_curves(table):
    columns = {"training_iteration": [9, 9, 3], "config/width": [1, 2, 3], "score": [1, 2, 3]}
    with pytest.raises(DataError, match="short_curves"):
        table(columns)
    assert table(columns, short_curves="failed").optimum == 2
    assert table(columns, short_curves="finished").optimum == 3
    assert table(columns | {"config/epochs": [9, 9, 3]}).optimum == 3


def test_a_blank_that_always_diverges_is_a_value_of_its_choice(table):
    columns = {"depth": [1, 1, 2, 2], "clip": [None, 1] * 2, "score": [None, 1, None, 2]}
    assert scores(table(columns)) == {(1, ""): None, (1, 1): 1, (2, ""): None, (2, 1): 2}
