"""What is reported of a text search's winner."""

import json

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import samples
from nas_benchmarks import load_results, search
from nas_benchmarks.reporting import classes
from nas_gym.text import Classifier, auc, baseline, load_examples
from nas_gym.text.features import Bag
from nas_gym.text.splitting import TEST

ENV = "TextClsWideDeep-v0"


@pytest.mark.parametrize("copies", [1, 4])
def test_the_intervals_hold_the_truth_95_times_in_100(copies):
    rng, truth = np.random.default_rng(0), np.arange(200)[:, None] < 40
    true = stats.norm.cdf(np.array([2.0, 1.5]) / np.sqrt(2))
    groups, inside = np.repeat(np.arange(200), copies), []
    for _ in range(500):
        shared, own = rng.normal(size=(2, 200, 1))
        ours, theirs = 2 * truth + shared, 1.5 * truth + 0.8 * shared + 0.6 * own
        low, high = auc.interval(truth[groups], ours[groups], groups)
        least, most = auc.paired_interval(truth[groups], ours[groups], theirs[groups], groups)
        inside.append((low < true[0] < high, least < true[0] - true[1] < most))
    assert np.mean(inside, 0) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("rare", [1, 2, 4])
def test_the_intervals_hold_with_a_class_of_few_rows(rare):
    rng = np.random.default_rng(0)
    groups = np.arange(30)
    truth = groups[:, None] < rare
    inside = []
    for _ in range(300):
        ours, theirs = truth + rng.normal(size=(2, 30, 1))
        low, high = auc.interval(truth, ours, groups)
        least, most = auc.paired_interval(truth, ours, theirs, groups)
        inside.append((low < stats.norm.cdf(0.5**0.5) < high, least <= 0 <= most))
    assert np.mean(inside, 0).min() > 0.92


def test_a_perfect_score_on_few_rows_is_not_certain():
    truth = np.arange(50)[:, None] < 5
    assert auc.interval(truth, truth * 1.0, np.arange(50)) == pytest.approx((0.478, 1), abs=1e-3)


@pytest.mark.parametrize("sigmoid", [False, True])
@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # Older releases have no other name.
def test_the_baseline_is_scikit_learns_logistic_regression(sigmoid):
    rng = np.random.default_rng(0)
    x = rng.random((200, 30)) * (rng.random((200, 30)) < 0.3)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    noisy = x[:, :3] + rng.normal(0, 0.2, (200, 3))
    y = noisy > 0.2 if sigmoid else noisy == noisy.max(1, keepdims=True)
    matrix = sparse.csr_array(x.astype(np.float32))
    bag = Bag(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    ours = baseline.fit(bag, y, np.arange(150), (30, 3), 10.0, sigmoid)
    model = LogisticRegression(C=10, fit_intercept=False, tol=1e-8, max_iter=1000)
    wanted = y[:150].T if sigmoid else [y[:150].argmax(1)]
    theirs = np.vstack([model.fit(np.c_[x, np.ones(200)][:150], each).coef_ for each in wanted])
    np.testing.assert_allclose(ours, theirs.T, atol=0.03)


@pytest.mark.parametrize("several", [False, True])
def test_the_report_is_of_the_saved_models_predictions(arguments, tmp_path, caplog, several):
    caplog.set_level("INFO", "nas_gym")
    rows = samples.labelled_texts()
    if several:
        columns = ["007", "NA", "rare"]
        rows = [(text, *(int(label == name) for name in columns)) for text, label in rows]
    else:
        columns, rows = ["label"], [*rows, ("the only one", "rare")]
    path = samples.write_csv(tmp_path / "own.csv", [("text", *columns), *rows])
    own = {"dataset": path, "label_column": columns}
    settings = arguments(ENV) | own | {"sample_scale": 0.002}
    search(ENV, "random", queries=3, env_kwargs=settings, workers=0, out=tmp_path / "run")
    assert f"{len(rows)} rows and {3 + (not several)} classes" in caplog.text
    (record,) = load_results(tmp_path / "run").records["random"]
    report = json.loads(json.dumps(record.note_of_winner("test_report"), allow_nan=False))
    assert (record.protocol["group_copies"], record.protocol["stopping_checks"]) == (True, 2)
    assert sum("test_report" in notes for notes in record.trials.values()) == 1

    examples, model = load_examples(**own), Classifier(tmp_path / "run")
    truth = examples.targets[examples.parts == TEST]
    labels = model.predict(np.array(examples.texts)[examples.parts == TEST].tolist())
    given = np.array([np.isin(model.classes, each) for each in labels])
    precision, recall, _, count = metrics.precision_recall_fscore_support(
        truth, given, zero_division=np.nan, average=None
    )
    found = np.array([report[key] for key in ("precision", "recall", "count")], float)
    np.testing.assert_allclose(found, [precision, recall, count])
    if several:
        assert [] in labels
        confusion = metrics.multilabel_confusion_matrix(truth, given)
    else:
        confusion = metrics.confusion_matrix(truth.argmax(1), given.argmax(1), labels=range(4))
    assert (report["confusion"], report["too_rare"]) == (confusion.tolist(), ["rare"])
    assert report["interval"][0] < record.test == report["roc_auc"] <= report["interval"][1]
    assert report["tf_idf"]["roc_auc"] > 0.8

    scores, by_class, matrix = classes.sections(record)
    assert (
        f"{record.test:.4f}" in scores.rows[0][scores.header.index("Test ROC-AUC [95% interval]")]
    )
    assert by_class.rows[0][by_class.header.index("Recall")] == f"{recall[0]:.1%}"
    assert matrix.rows[1] == ["NA", *map(str, confusion[1].flat)]
    assert classes.headline(record).endswith("left out of the test ROC-AUC: rare.")
