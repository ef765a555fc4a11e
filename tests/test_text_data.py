"""The text task's data: users' files, the paper's sets, and the split."""

import dataclasses
import hashlib
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from nas_gym import DataError, NASGymError, NASGymWarning
from nas_gym.data.arrays import digest
from nas_gym.text import load_examples
from nas_gym.text.datasets import DATASETS
from nas_gym.text.examples import examples_of
from nas_gym.text.labels import Labels
from nas_gym.text.splitting import TRAIN, copy_groups

HEADER, ROWS = ("text", "label"), samples.labelled_texts(60)


def facts(examples):
    return examples.texts, examples.classes, examples.targets.tolist(), examples.parts.tolist()


def test_every_way_of_saving_reads_as_the_clean_file(tmp_path):
    clean = load_examples(samples.write_csv(tmp_path / "clean.csv", [HEADER, *ROWS]))
    assert (clean.texts, clean.classes) == ([text for text, _ in ROWS], ["007", "NA", "None"])
    broken = [(text.replace(" ", "\r\n", 1), f" {label} ") for text, label in ROWS]
    messy = [(), ("Text ", "LABEL"), *broken[:9], (), ("", ""), *broken[9:]]
    excel = {"delimiter": ";", "lineterminator": "\r\n"}
    (tmp_path / "raw.tsv").write_text("".join(f"{b}\t{a}\n" for a, b in [HEADER, *ROWS]), "utf-8")
    lines = (json.dumps({"label": [label], "text": text}) + "\r\n" for text, label in ROWS)
    (tmp_path / "a.jsonl").write_text("".join(lines), "utf-8-sig")
    pd.DataFrame(ROWS, columns=HEADER).to_parquet(tmp_path / "a.parquet")
    for path, encoding in (
        (samples.write_csv(tmp_path / "excel.csv", messy, "utf-8-sig", **excel), "utf-8"),
        (
            samples.write_csv(tmp_path / "b.txt", [HEADER, *ROWS], "utf-16", delimiter="\t"),
            "utf-16",
        ),
        *((tmp_path / name, "utf-8") for name in ("raw.tsv", "a.jsonl", "a.parquet")),
    ):
        other = load_examples(path, encoding=encoding)
        assert (facts(other), other.checksum) == (facts(clean), clean.checksum), path


def test_a_stray_quotation_mark_in_a_raw_tsv_swallows_no_row(tmp_path):
    rows = [('"open', "NA"), ('closed"', "None"), *ROWS]
    path = tmp_path / "raw.tsv"
    path.write_text("".join(f"{label}\t{text}\n" for text, label in [HEADER, *rows]), "utf-8")
    assert load_examples(path).texts == [text for text, _ in rows]


def test_several_labels_an_own_split_and_dropped_rows(tmp_path, caplog):
    parts = ["train", "Train", "dev", "test"]
    rows = [(text, f"{label}|all|{k % 2}", parts[k % 4]) for k, (text, label) in enumerate(ROWS)]
    path = samples.write_csv(
        tmp_path / "a.csv", [("body", "tags", "part"), ("?", "", "test"), *rows]
    )
    columns = {"text_column": "body", "label_column": "tags", "split_column": "part"}
    examples = load_examples(path, label_separator="|", **columns)
    assert (examples.targets.sum(1) == 3).all()
    assert examples.parts.tolist() == [0, 0, 1, 2] * 15
    assert "dropped 1 of 61 rows" in caplog.text


@given(st.lists(st.integers(1, 40), min_size=0, max_size=6), st.integers(0, 99))
def test_the_split_is_seeded_stratified_and_80_10_10(counts, seed):
    rows = [[str(label)] for label, count in enumerate([30, 30, *counts]) for _ in range(count)]
    found = list(map(str, range(len(rows)))), Labels(rows), None
    examples, again, other = (examples_of("file", *found, s) for s in (seed, seed, seed + 1))
    assert examples.parts.tolist() == again.parts.tolist() != other.parts.tolist()
    train, validation, test = np.bincount(examples.parts)
    assert (train, test - validation) in ((len(rows) * 8 // 10, 0), (len(rows) * 8 // 10, 1))
    trained, total = examples.targets[examples.parts == TRAIN].sum(0), examples.targets.sum(0)
    assert trained.all()
    assert (abs(trained - 0.8 * total) <= 2).all()


@given(st.lists(st.integers(1, 9), min_size=40, max_size=60), st.integers(0, 99), st.booleans())
def test_copies_stay_together_and_a_very_common_text_trains(copies, seed, own_test_rows):
    numbers = [k for k, count in enumerate([300, *copies]) for _ in range(count)]
    forms = ["text {}", "Text  {}!", "TEXT-{} #{row}", "{row}. t\u2019ext {} \u2764\ufe0f"]
    words = [chr(0x4E00 + k) for k in numbers]
    texts = [forms[row % 4].format(word, row=row) for row, word in enumerate(words)]
    given = [2 * (k in (1, 2)) for k in numbers] if own_test_rows else None
    examples = examples_of("file", texts, Labels([[str(k % 2)] for k in numbers]), given, seed)
    placed = set(zip(numbers, examples.parts.tolist(), strict=True))
    assert len(placed) == 1 + len(copies)
    assert (0, TRAIN) in placed
    assert 0.07 < np.mean([part == 1 for _, part in placed]) < 0.13


def test_copies_conflicts_and_leaks_are_counted(tmp_path, caplog):
    parts = ["train", "train", "dev", "test"]
    rows = [(text, label, parts[k % 4]) for k, (text, label) in enumerate(ROWS)]
    rows += [(*ROWS[0], "dev"), (*ROWS[0], "test"), (*ROWS[2], "test"), (ROWS[1][0], "z", "train")]
    path = samples.write_csv(tmp_path / "a.csv", [(*HEADER, "part"), *rows])
    examples = load_examples(path)
    said = caplog.text
    assert "4 of 64 rows are copies" in said
    assert "conflicting labels: 1." in said
    assert "Too rare to score in the test rows: 'z'" in examples.summary()
    with pytest.raises(DataError, match=r"(?s)1 validation .* 2 test rows.*group_copies=False"):
        load_examples(path, split_column="part")
    with pytest.warns(NASGymWarning, match="1 validation rows are copies .* and 2 test rows"):
        kept = load_examples(path, split_column="part", group_copies=False)
    assert kept.parts.tolist() == [0, 0, 1, 2] * 15 + [1, 2, 2, 0]


def test_an_own_split_leaks_through_near_copies_but_not_through_empty_texts(tmp_path):
    rows = [(*row, ["train", "test"][k % 3 == 0]) for k, row in enumerate(ROWS)]
    rows += [("", "NA", "train"), ("", "NA", "test"), ("Call 555-0101 now", "NA", "train")]
    path = samples.write_csv(tmp_path / "a.csv", [(*HEADER, "part"), *rows])
    assert (load_examples(path, split_column="part").parts == 2).sum() == 21
    samples.write_csv(path, [(*HEADER, "part"), *rows, ("call 0199, now!", "NA", "test")])
    with pytest.raises(DataError, match=r"1 test rows .* such as 'call 0199, now!'"):
        load_examples(path, split_column="part")


@pytest.mark.parametrize(
    ("texts", "groups"),
    [
        (["Don't go", "dont go 2", "do go", "\uff24\uff2f go"], [0, 0, 1, 1]),
        (["\u0915\u093e\u092e", "\u0915\u092e", "\u0915\u092e\u0964"], [0, 1, 1]),
        (["yes", "no", "12", "13", ":)", ":(", "12"], [0, 1, 2, 3, 4, 5, 2]),
        (["order 1", "order 2", "Order 1"], [0, 1, 0]),
    ],
)
def test_what_is_a_copy(texts, groups):
    assert copy_groups(texts).tolist() == groups


def test_the_released_split_is_kept_for_old_runs_and_for_files_without_copies(reference):
    with pytest.warns(NASGymWarning, match="leaks"):
        old = load_examples("sms_spam", reference / "data/text", group_copies=False)
    assert digest(old.parts.tolist())[:16] == "00b9212749dc99de"
    brown = [load_examples("brown", reference / "data/text", group_copies=g) for g in (True, False)]
    assert facts(brown[0]) == facts(brown[1])


@pytest.mark.parametrize(
    ("rows", "encoding", "message"),
    [
        ([("body", "label"), *ROWS], "utf-8", "no column 'text': set text_column to one of 'body'"),
        ([HEADER, *ROWS], "cp1252", "set encoding"),
        ([HEADER, *ROWS], "utf-16-le", "set encoding"),
        ([("Export of reviews",), (), HEADER, *ROWS], "utf-8", "header on line 3"),
        ([HEADER, *((text, "a") for text, _ in ROWS)], "utf-8", "a single class, 'a'"),
        ([HEADER, *ROWS[:5]], "utf-8", "too few labelled rows, 5"),
        ([HEADER, *((t, k) for k, (t, _) in enumerate(ROWS))], "utf-8", "60 classes in 60 rows"),
        ([HEADER, *((t, k == 0) for k, (t, _) in enumerate(ROWS))], "utf-8", "fewer than two"),
    ],
)
def test_a_bad_file_gets_a_message_with_the_cause(tmp_path, rows, encoding, message):
    with pytest.raises(DataError, match=message):
        load_examples(samples.write_csv(tmp_path / "bad.csv", rows, encoding))


@pytest.mark.parametrize("name", DATASETS)
def test_the_papers_sets_have_their_rows_and_classes(reference, name):
    examples = load_examples(name, reference / "data/text")
    sample = name == "complaints"
    assert examples.targets.shape == ((1532, 63) if sample else DATASETS[name].shape)
    assert (examples.targets.sum(1).max() > 1) == (name in ("reuters", "mcdonalds"))


def test_a_set_is_downloaded_checked_and_read_in_place(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path / "home"))
    content = "".join(f"1\t{text}\tx\tx\t{label}\r\n" for text, label in ROWS).encode()
    dataset = DATASETS["news_aggregator"]
    with zipfile.ZipFile(mirror / dataset.download.name, "w") as archive:
        archive.writestr("__MACOSX/._newsCorpora.csv", b"\0\5")
        archive.writestr("../escaped", b"")
        archive.writestr("newsCorpora.csv", content)
    with pytest.raises(DataError, match="wrong checksum"):
        load_examples("news_aggregator")
    download = dataclasses.replace(dataset.download, checksum=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(
        DATASETS, "news_aggregator", dataclasses.replace(dataset, download=download)
    )
    assert load_examples("news_aggregator").texts == [text for text, _ in ROWS]
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("mcdonalds", False, "has no direct address"),
        ("brown", False, "NAS_GYM_OFFLINE"),
        ("reuters", True, "holds no reuters.zip"),
        ("brown", True, "is not a whole brown.zip"),
        ("sms", False, "must be a file or one of 20newsgroups"),
    ],
)
def test_a_missing_or_damaged_set_is_explained(tmp_path, name, data, message):
    (tmp_path / "brown.zip").write_text("<html>")
    with pytest.raises(NASGymError, match=message):
        load_examples(name, tmp_path if data else None)
