"""The text task's space, model, optimisers and saved result."""

import csv
import io
import json
import shutil
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import samples
from nas_benchmarks import compare, predict, resume, search
from nas_benchmarks.api import prediction
from nas_gym import DataError
from nas_gym.outcome import Trial
from nas_gym.search.search import Search
from nas_gym.space import hashes_of
from nas_gym.text import Classifier, corpus, load_examples, training
from nas_gym.text.auc import roc_auc
from nas_gym.text.dropout import Mask
from nas_gym.text.model import calibration, loss, loss_gradient
from nas_gym.text.optimisers import FTRL, Adagrad, LazyAdam
from nas_gym.text.space import CHOICES, SPACE
from nas_gym.text.splitting import TEST, VALIDATION
from nas_gym.text.task import TextTask

ENV = "TextClsWideDeep-v0"
ALL_ON = {"layers": 1, "optimizer": "lazy_adam", "deep_rate": 0.01, "wide_rate": 0.1}


def choices(**values):
    values = ALL_ON | values
    return [listed.index(values.get(name, listed[0])) for name, listed in CHOICES.items()]


@pytest.fixture(scope="module")
def settings(arguments):
    return arguments(ENV) | {"sample_scale": 0.01}


@pytest.fixture(scope="module")
def task(settings):
    return TextTask(**settings)


def test_each_of_the_21_choices_changes_what_is_learnt(settings):
    trainer = TextTask(**settings | {"sample_scale": 0.005, "early_stopping": False}).trainer
    usual = trainer(Trial(choices(), 0)).model
    assert (len(CHOICES), trainer(Trial(choices(), 0)).model) == (21, usual)
    for place, name in enumerate(CHOICES):
        changed = choices()
        changed[place] = (changed[place] + 1 + ("activation" in name)) % len(CHOICES[name])
        assert trainer(Trial(changed, 0)).model not in (usual, None), name


def test_the_users_default_device_changes_nothing(task):
    usual = task.trainer(Trial(choices(), 0)).model
    with torch.device("meta"):
        assert task.trainer(Trial(choices(), 0)).model == usual


@given(st.tuples(*(st.integers(0, len(v) - 1) for v in CHOICES.values())), st.integers(0, 20))
def test_only_inactive_choices_leave_the_key_alone(first, place):
    second = list(first)
    second[place] = (first[place] + 1) % len(list(CHOICES.values())[place])
    inactive = (
        [*range(3, 9)] * first[2] + [*range(10, 14)] * (not first[9]) + [15] * (not first[14])
    )
    keys = SPACE.keys(np.array([first, second]))
    assert (keys[0] == keys[1]) == (place in inactive)
    # Trials' seeds come from the keys, so stored runs need them to stay as they are.
    assert keys[0] == hashes_of(np.array([[k * (c not in inactive) for c, k in enumerate(first)]]))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=20))
def test_roc_auc_is_scikit_learns_and_skips_one_sided_classes(pairs):
    truth, scores = map(np.array, zip((True, 1), (False, 2), *pairs, strict=True))
    targets = np.stack([truth, np.zeros_like(truth)], 1)
    assert roc_auc(targets, np.stack([scores] * 2, 1)) == pytest.approx(
        roc_auc_score(truth, scores)
    )


def dense(arrays, name, rows, width):
    matrix = torch.zeros(len(rows), width)
    for place, row in enumerate(rows):
        span = slice(*arrays[f"{name}-starts"][row : row + 2])
        ids = torch.tensor(arrays[f"{name}-ids"][span]).long()
        matrix[place, ids] = torch.tensor(arrays[f"{name}-weights"][span])
    return matrix


@pytest.mark.parametrize(("rate", "multi_label"), [(0.0, False), (0.3, True)])
def test_the_logits_and_every_gradient_are_those_of_plain_pytorch(task, rate, multi_label):
    arrays, rng = task.trainer.corpus, np.random.default_rng(0)
    rows = np.flatnonzero(arrays["parts"] == 0)[[5, *range(20)]]
    picked = choices(conv_batch_norm=False, conv_max_ngram=3, layers=0, conv_embedding_dropout=rate)
    model = training._Learner(arrays, picked, multi_label, rng).model
    for name in ("wide", "correction", "output.kernel"):
        model.tensors[name].detach().copy_(
            torch.tensor(rng.normal(0, 0.1, model.tensors[name].shape))
        )
    own = {k: v.detach().cpu().clone() for k, v in model.tensors.items()}
    own = {k: v.requires_grad_(k != "tuned") for k, v in own.items()}

    table = torch.tensor(arrays["table-50"])
    correction = torch.zeros_like(table).index_copy(
        0, own.pop("tuned").long(), own["correction"][1:]
    )
    starts, ids = arrays["tokenizer-opening-starts"], arrays["tokenizer-opening-ids"]
    texts = [ids[starts[k] : starts[k + 1]].astype(int) for k in rows]
    tokens, factors = np.unique(np.concatenate(texts)), torch.ones_like(table)
    if rate:
        draws = Mask.of(len(tokens), 50, rate, np.random.default_rng(1)).draws
        factors[tokens] = torch.tensor(draws >= 77) * 256 / (256 - 77)
    vectors = (table + correction) * factors
    filters = [own[f"conv{n}.kernel"].view(50, -1, 32).permute(2, 0, 1) for n in (2, 3)]
    maxima = [torch.cat([torch.conv1d(vectors[t].T, f).amax(1) for f in filters]) for t in texts]
    pooled = torch.tensor(arrays["pooled-table-50"][rows]).float()
    pooled = pooled + dense(arrays, "tokenizer", rows, len(table)) @ correction
    deep = torch.cat([4 * pooled, (4 * torch.stack(maxima) + own["conv.bias"]).relu()], 1)
    wide = dense(arrays, "words", rows, len(own["wide"])) @ own["wide"]
    plain = deep @ own["output.kernel"] + own["output.bias"] + 2 * wide
    targets = torch.tensor(arrays["targets"][rows]).float()
    loss(plain, targets, multi_label).backward()

    model.rng = np.random.default_rng(1)
    logits = model.logits(rows)
    gradient = loss_gradient(logits.detach(), targets.to(logits.device), multi_label)
    sparse = model.backward(logits, gradient)
    torch.testing.assert_close(logits.cpu(), plain)
    for name, tensor in own.items():
        found = model.tensors[name].grad
        if name in sparse:
            found = torch.zeros_like(tensor)
            found[sparse[name][1]] = torch.from_numpy(sparse[name][0])
        torch.testing.assert_close(found.cpu(), tensor.grad, atol=1e-4, rtol=1e-4, msg=name)


@pytest.mark.parametrize("kind", ["adagrad", "adam", "ftrl"])
def test_sparse_updates_are_pytorchs_and_leave_other_rows_alone(kind):
    ours, theirs = np.zeros((5, 3), np.float32), torch.zeros(5, 3, requires_grad=True)
    if kind == "adam":
        mine, reference = LazyAdam(ours, 0.1), torch.optim.SparseAdam([theirs], 0.1)
    else:  # Without L1, FTRL-Proximal takes Adagrad's steps.
        mine = Adagrad(ours, 0.1) if kind == "adagrad" else FTRL(ours, 0.1, 0.0)
        reference = torch.optim.Adagrad([theirs], 0.1, initial_accumulator_value=1.0)
    generator = torch.Generator().manual_seed(0)
    for rows in ([0, 1], [1, 3], [0, 3], [1, 2]):
        index, gradient = torch.tensor(rows), torch.randn(2, 3, generator=generator)
        mine.step(gradient.numpy(), index.numpy())
        dense = torch.zeros(5, 3).index_copy(0, index, gradient)
        theirs.grad = dense.to_sparse(1) if kind == "adam" else dense
        reference.step()
    torch.testing.assert_close(torch.from_numpy(ours), theirs.detach())
    assert not ours[4].any()


@pytest.mark.parametrize("multi_label", [False, True])
def test_calibration_recovers_logits_that_were_shrunk_and_shifted(multi_label):
    rng = np.random.default_rng(0)
    true = rng.normal(0, 2, (3000, 3)) + np.array([1, 0, -1])
    noisy = true + (rng.logistic if multi_label else rng.gumbel)(size=true.shape)
    targets = noisy > 0 if multi_label else noisy == noisy.max(1, keepdims=True)
    timid = torch.tensor(true / 100 + [0, 0.5, 0])
    scale, shift = calibration(timid, targets, multi_label)
    error = (scale * timid + shift).numpy() - true
    assert scale == pytest.approx(100, rel=0.1)
    assert np.abs(error if multi_label else np.diff(error)).mean() < 0.15


def test_a_model_that_has_barely_learnt_still_labels_well(task):
    slowest = choices(optimizer="adagrad", deep_rate=0.001, wide_rate=0.001, convolution=False)
    arrays = task.trainer.corpus
    commonest = arrays["targets"][arrays["parts"] == VALIDATION].mean(0).max()
    assert task.trainer(Trial(slowest, 0)).details["accuracy"] > commonest + 0.2


def test_l1_holds_weak_weights_at_zero():
    weights = np.zeros((1, 2), np.float32)
    FTRL(weights, 0.1, 0.01).step(np.float32([[0.005, 1.0]]), np.array([0]))
    assert weights[0, 0] == 0 > weights[0, 1]


def test_training_stops_early_unless_told_not_to(settings):
    trial = Trial(choices(convolution=False, fine_tune=False), 0)
    early, full = (
        TextTask(**settings | {"sample_scale": 0.128, "early_stopping": flag}).trainer(trial)
        for flag in (True, False)
    )
    assert (early.cost < 6400, full.cost, early.score > 0.8) == (True, 12_800, True)


def test_a_diverged_or_timed_out_trial_gets_the_floor_and_the_search_goes_on(settings, monkeypatch):
    step = training._Learner.step

    def poisoned(learner, rows):
        if learner.model.config["convolution"]:
            learner._flat.fill_(torch.inf)
        return step(learner, rows)

    monkeypatch.setattr(training._Learner, "step", poisoned)
    record = search(ENV, "random", queries=6, env_kwargs=settings, workers=0)
    diverged = record.history["choices"][:, 2] == 0
    faults = [notes["fault"] for notes in record.trials.values()]
    assert faults == np.where(diverged, "diverged", "").tolist()
    assert ((record.history["score"] == 0) == diverged).all()
    assert 0 < diverged.sum() < 6

    env = gym.make(ENV, time_limit=1e-9, **settings)
    env.reset(seed=0)
    _, reward, _, _, info = env.step(choices(convolution=False))
    assert (reward, info["valid"], info["cost"]) == (0, True, 128)


@pytest.mark.parametrize("embedding", CHOICES["embedding"])
def test_a_saved_model_stands_alone_and_has_the_reported_scores(
    settings, embedding, tmp_path, monkeypatch
):
    from nas_gym.wrappers import wrap_search

    env = wrap_search(gym.make(ENV, **settings, early_stopping=False))
    env.reset(seed=0)
    env.step(choices(embedding=embedding, hidden_norm="batch"))
    env.step(choices(deep_rate=0.001, wide_rate=0.001, optimizer="adagrad", layers=5))
    record, examples = env.search.record(), load_examples(settings["dataset"])
    assert np.isnan(record.history["test"]).tolist() == [False, True]
    env.search.save_model(tmp_path / "model")
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path / "empty"))
    classifier = Classifier(tmp_path)
    found = classifier.probabilities(examples.texts)
    for part, reported in ((VALIDATION, record.score), (TEST, record.test)):
        rows = examples.parts == part
        assert roc_auc(examples.targets[rows], found[rows]) == pytest.approx(reported, abs=1e-9)
    assert (classifier.validation, classifier.test) == (record.score, record.test)
    assert len(classifier.predict(["", "\ud800", "unseen words", "moon " * 10**5])) == 4


def test_search_resume_and_predict_from_the_command_line(cli, settings, tmp_path):
    topics = {"sport": "goal team", "food": "oven dough", "=space": "moon rocket"}
    rows = [("", "rare"), ("match " * 10**5, "sport")]
    rows += [(f"{topics[a]} {topics[b]}", f"{a}|{b}") for a in topics for b in topics] * 9
    path = samples.write_csv(tmp_path / "own.csv", [("body", "tags"), *rows])
    own = {"dataset": path, "text_column": "body", "label_column": "tags", "label_separator": "|"}
    sets = " ".join(f"--set '{key}={value}'" for key, value in (settings | own).items())
    cli(f"search {ENV} {sets} --agent evo-nas --queries 4 --out {tmp_path}/run")
    (record,) = resume(tmp_path / "run", queries=7, workers=0).records["evo-nas"]
    whole = search(ENV, "evo-nas", queries=7, env_kwargs=settings | own, workers=0)
    assert (record.history["score"].tolist(), record.test) == (
        whole.history["score"].tolist(),
        whole.test,
    )
    assert record.settings["top"] == 5

    new = samples.write_csv(tmp_path / "new.csv", [("Body",), ("=goal team oven dough",)])
    header, row = csv.reader(io.StringIO(cli(f"predict {tmp_path}/run {new}").out))
    assert (header[2], row[0]) == ("p(=space)", "'=goal team oven dough")
    (tmp_path / "new.txt").write_text("moon rocket moon rocket\r\n")
    printed = json.loads(cli(f"predict {tmp_path}/run {tmp_path}/new.txt --json").out)
    assert [labels[0] for labels in printed["labels"]] == ["=space"]

    shutil.copy(new, tmp_path / "run/model/model.safetensors")
    assert "cannot read the model" in cli(f"predict {tmp_path}/run {new}", status=1).err
    assert "holds no saved model" in cli(f"predict {tmp_path} {new}", status=1).err


def test_predict_can_keep_every_row_and_column_and_streams(cli, task, tmp_path, monkeypatch):
    task.save_model(choices(), task.trainer(Trial(choices(), 0)), tmp_path / "model")
    monkeypatch.setattr(prediction, "_ROWS", 2)
    header = ["", "predicted_label", "text"]
    rows = [["007", "a", "moon  rocket\norbit"], [], ["2", "b", ""], header, ["3", "", "oven salt"]]
    path = samples.write_csv(tmp_path / "new.csv", [header, *rows])
    top, *found = csv.reader(io.StringIO(cli(f"predict {tmp_path} {path} --keep-input").out))
    assert top[:5] == [*header, "new_predicted_label", "new_p(007)"]
    assert [row[:3] for row in found] == [row or [""] * 3 for row in rows]
    assert [found[k][3] for k in (0, 1, 2, 4)] == ["007", "", "", "None"]
    plain, kept = (predict(tmp_path, path, keep_input=flag) for flag in (False, True))
    assert list(plain) == ["classes", "texts", "labels", "probabilities"]
    assert plain["texts"] == ["moon rocket orbit", "", "oven salt"]
    assert kept["probabilities"][4] == pytest.approx(plain["probabilities"][2], rel=1e-4)
    assert kept["columns"]["predicted_label"] == ["a", "", "b", "predicted_label", ""]

    lines = tmp_path / "new.txt"
    lines.write_bytes(b"moon rocket\r\n\r\noven salt\n")
    assert predict(tmp_path, lines, keep_input=True)["labels"] == ["007", None, "None"]
    lines.write_text("")
    assert cli(f"predict {tmp_path} {lines}").out == "text,label,p(007),p(NA),p(None)\n"
    # The early rows are printed before a late fault is read.
    path.write_text("text,id\n" + "moon,1\n" * 50 + "moon,1,2\n")
    failed = cli(f"predict {tmp_path} {path}", status=1)
    assert (failed.out.count("\n"), "line 52" in failed.err) == (51, True)


@pytest.mark.parametrize("workers", [0, 2])
def test_texts_are_encoded_once_when_first_wanted_and_off_the_clock(
    settings, tmp_path, monkeypatch, workers
):
    rows = [(f"{text} {workers}", label) for text, label in samples.labelled_texts()]
    own = settings | {"dataset": samples.write_csv(tmp_path / "a.csv", [("text", "label"), *rows])}
    encode, calls, now = corpus.encode, [], time.perf_counter

    def slow(*arguments):
        calls.append(arguments)
        monkeypatch.setattr(time, "perf_counter", lambda: now() + 1e5)
        return encode(*arguments)

    monkeypatch.setattr(corpus, "encode", slow)
    task = TextTask(**own)
    assert task.trainer(Trial(choices(), 0)).score > 0.7
    assert (task.ready(choices()), task.ready(choices(embedding="encoder"))) == (True, False)
    assert not calls
    record = search(ENV, "random", queries=8, minutes=60, env_kwargs=own, workers=workers)
    assert (record.queries, len(calls), record.history["valid"].all()) == (8, 1, True)
    assert max(record.seconds, *(notes["wall_time"] for notes in record.trials.values())) < 1e5
    assert TextTask(**own).ready(choices(embedding="encoder"))


def test_extending_a_study_never_saves_a_worse_model(settings, tmp_path, monkeypatch):
    options = {"env_kwargs": settings, "workers": 0, "out": tmp_path}
    first = compare(ENV, ["random"], seeds=5, queries=1, **options).records["random"]
    saved, best = [], max(record.score for record in first)
    monkeypatch.setattr(Search, "save_model", lambda search, _: saved.append(search.best))
    later = resume(tmp_path, queries=2, workers=0).records["random"]
    assert later[0].score < best <= min(saved)


def test_only_the_user_can_read_the_cache_of_their_texts(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path))
    cache = tmp_path / "text-format-1"
    cache.mkdir()
    cache.chmod(0o755)  # As earlier releases left it.
    TextTask(**settings).prepare(choices(embedding="encoder"))
    folders = [path for path in cache.glob("[est][nop]*") if path.is_dir()]
    assert sorted(path.name.split("-")[0] for path in folders) == ["encoded", "split", "tokens"]
    paths = [cache, *folders, *(path for folder in folders for path in folder.iterdir())]
    assert not [path for path in paths if path.stat().st_mode & 0o077]


def test_a_folder_that_is_no_model_is_explained(settings, tmp_path):
    with pytest.raises(DataError, match="cannot load embeddings="):
        TextTask(**settings | {"embeddings": tmp_path})


def test_the_default_embeddings_know_words_that_training_never_saw(reference, settings, tmp_path):
    """Downloads the default model, so it runs only beside the reference data."""
    real = {"dataset": settings["dataset"], "sample_scale": 0.05}
    task = TextTask(**real)
    widths = [task.trainer.corpus[f"table-{width}"].shape for width in (50, 128, 250)]
    assert widths == [(30_522, 50), (30_522, 128), (30_522, 250)]
    picked = choices(embedding="encoder", convolution=False, fine_tune=False, layers=0)
    task.save_model(picked, task.trainer(Trial(picked, 0)), tmp_path / "model")
    texts = ["football tournament", "cooking bread", "astronaut spacecraft"]
    assert Classifier(tmp_path).predict(texts) == ["NA", "None", "007"]
