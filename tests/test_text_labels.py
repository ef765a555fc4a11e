"""Labels as people store them."""

import ast
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from nas_gym import DataError
from nas_gym.data.columns import Table
from nas_gym.text import load_examples
from nas_gym.text.labels import read_labels

NAMES = ["it's, new", "red", "sky blue"]
FLAGS = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 1]] * 8)
LISTS = [[name for name, flag in zip(NAMES, row, strict=True) if flag] for row in FLAGS]
FORMATS = ("csv", "tsv", "jsonl", "parquet")


def saved(folder, ending="csv", **columns):
    frame, path = pd.DataFrame(columns), folder / f"notes.{ending}"
    frame.insert(0, "text", [f"note {k}" for k in range(len(frame))])
    if ending == "parquet":
        frame.to_parquet(path)
    elif ending == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False, sep="," if ending == "csv" else "\t")
    return path


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("kind", [list, tuple, set, np.array, json.dumps, repr])
def test_lists_in_every_format(tmp_path, caplog, ending, kind):
    path = saved(tmp_path, ending, label=list(map(kind, LISTS)))
    for separator in (None, ","):
        examples = load_examples(path, label_separator=separator)
        assert (examples.classes, examples.targets.tolist()) == (NAMES, FLAGS.tolist())
    assert not caplog.text


@given(st.lists(st.text("ab ,'\"[]{}:\\é\u200b", min_size=1).filter(str.strip), max_size=4))
def test_a_printed_list_gives_its_items(items):
    cells = ["['first']", repr(items), json.dumps(items), repr(list(np.array(items)))]
    cells[3] = cells[3] if items else "set()"
    found = read_labels(Table("file", {"label": cells}, range(4)), "label", None, False)
    assert found.rows[1:] == [[item.strip() for item in items]] * 3


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["[a, b c]", "[b c]", "[a]"], ["a", "b c"]),
        (["{a,b}", "{b}", '{"b c",a}'], ["a", "b", "b c"]),
        (['c("a", "b")', "a", "b"], ["a", "b"]),
        (["[0]", "[1]", "[0, 1]"], ["0", "1"]),
        (["[2 10]", "[10]", "[2]"], ["10", "2"]),
        (["[bug]", "[task]"], ["[bug]", "[task]"]),
        (["[0,5]", "(5,9]"], ["(5,9]", "[0,5]"]),
        (["0", "1.0", "1", "0.00", "-1.0"], ["-1", "0", "1"]),
        (["0.0", "1.000000000000000000e+00"], ["0", "1"]),
        (["1.0", "1", "other", "007", "7"], ["007", "1", "7", "other"]),
        (["1.0", "1.1", "1.10", "1.00"], ["1.0", "1.1", "1.10"]),
    ],
)
def test_what_is_a_list_a_number_or_a_name(tmp_path, cells, classes):
    path = saved(tmp_path, label=cells * 20)
    assert load_examples(path, labels_are_classes=True).classes == classes


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("kind", [int, float, bool])
def test_vectors_and_columns_keep_the_rows_that_have_no_class(tmp_path, ending, kind):
    flags = np.vstack([FLAGS, np.zeros((10, 3))]).astype(kind)
    for cells in (flags.tolist(), list(flags)):
        examples = load_examples(saved(tmp_path, ending, label=cells))
        assert (examples.classes, examples.targets.tolist()) == (["0", "1", "2"], flags.tolist())
    path = saved(tmp_path, ending, **dict(zip("abc", flags.T, strict=True)))
    for columns in ("a,b, C", ["c", "a", "b"]):
        examples = load_examples(path, label_column=columns)
        assert (examples.classes, examples.targets.tolist()) == (["a", "b", "c"], flags.tolist())
    with pytest.raises(DataError, match="label_column=a,b,c"):
        load_examples(path)


def test_one_hot_vectors_are_one_label_each_in_the_order_of_their_positions(tmp_path):
    flags = np.tile(np.eye(12, dtype=int), (10, 1))
    examples = load_examples(saved(tmp_path, label=[" ".join(map(str, row)) for row in flags]))
    assert (examples.classes[9:], examples.multi_label) == (["9", "10", "11"], False)
    assert (examples.targets == flags).all()


def test_a_blank_is_a_no_only_among_ticks(tmp_path):
    ticks = dict(zip("abc", np.where(FLAGS, "x", "").T, strict=True))
    assert (load_examples(saved(tmp_path, **ticks), label_column="a,b,c").targets == FLAGS).all()
    path = saved(tmp_path, a=["", *"01" * 15], b=["", *"10" * 15])
    assert len(load_examples(path, label_column="a,b").texts) == 30
    for odd, message in (("", "line 2: '' in 'b' is empty"), ("0.5", "is not 0 or 1")):
        with pytest.raises(DataError, match=message):
            load_examples(saved(tmp_path, a=[*"101" * 9], b=[odd, *"01" * 13]), label_column="a,b")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0, 0, 1]", "[1, 0, 0]", "[1, 0]"], "line 4.* is not 3 values of 0 or 1"),
        (["[0, 0, 1]", "[-1, 0, 0]"], "line 3.* is not 3 values of 0 or 1"),
        (["[0.2, 0.8]", "[0.9, 0.1]"], "is not 2 values of 0 or 1"),
        (["{'a': 1, 'b': 0}"], "is not a label or a list of labels"),
        (["['a']", "['a', 'b"], "line 3.* is not a label or a list of labels"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, cells, message):
    with pytest.raises(DataError, match=message):
        load_examples(saved(tmp_path, label=cells * 20))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Bug", "bug", "BUG ", "task"], ["bug", "task"]),
        (["Bug", "Bug", "bug.", "to\u00a0do", "to do", "To do\u200b"], ["Bug", "to do"]),
        (["TRUE", "True", "True", "False"], ["False", "True"]),
        (["['Red', 'blue']", "['red']", "['red']", "['blue']"], ["blue", "red"]),
        (["A", "A-", "A+", "C#", "C++", "C"], ["A", "A+", "A-", "C", "C#", "C++"]),
        (["good", "very good", "fees, other", "Sci/Tech"], None),
        (["['new', 'york']", "['new york']", "['new']"], ["new", "new york", "york"]),
        (["mac", "linux", "3.11"], None),
    ],
)
def test_the_spellings_of_a_name_are_one_class(tmp_path, cells, classes):
    assert load_examples(saved(tmp_path, label=cells * 20)).classes == (classes or sorted(cells))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["a", "b", "a#b"], "ab"),
        (["a", "b", "a, c"], "abc"),
        (["a|b", "c|d"], "abcd"),
        (["a", "a", "b", "b", "A/B"], "ab"),
        (["a", "b", "a\r\nb"], "ab"),
        (["a", "b", "b a"], "ab"),
        (["a", "b", "a || b"], "ab"),
        (["1", "2", "1,2"], "12"),
    ],
)
def test_joined_labels_are_refused_with_the_settings_that_decide_them(tmp_path, cells, classes):
    path = saved(tmp_path, label=cells * 20)
    with pytest.raises(DataError, match="labels_are_classes=True") as refusal:
        load_examples(path)
    separator = ast.literal_eval(re.search("label_separator=('.*')", str(refusal.value))[1])
    examples = load_examples(path, label_separator=separator)
    assert (examples.classes, examples.multi_label) == (list(classes), True)
    assert len(load_examples(path, labels_are_classes=True).classes) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [["0", "0.25", "1"], ["0.2", "0.8"], ["1.5", "2.5", "NA"], ["0,5", "1,5"], ["2.5%", "10%"]],
)
def test_scores_are_refused_unless_they_are_said_to_be_classes(tmp_path, cells):
    path = saved(tmp_path, label=cells * 20)
    with pytest.raises(DataError, match=r"(?s)look like scores.*labels_are_classes=True"):
        load_examples(path)
    assert load_examples(path, labels_are_classes=True).classes == sorted(cells)


def test_fasttext_lines(tmp_path):
    lines = [f'__label__a __label__b{k % 2} "note, {k}\r\n' for k in range(40)]
    (tmp_path / "train.txt").write_text("".join(lines), "utf-8-sig")
    examples = load_examples(tmp_path / "train.txt")
    assert (examples.classes, examples.texts[39]) == (["a", "b0", "b1"], '"note, 39')
    path = samples.write_csv(tmp_path / "a.csv", [("__label__a", "one note")] * 40)
    with pytest.raises(DataError, match="each __label__NAME is a word of its own"):
        load_examples(path)


def test_old_runs_read_their_labels_as_they_did(tmp_path):
    path = saved(tmp_path, label=["1", "1.0", "['a']"] * 20)
    assert load_examples(path, legacy_reading=True).classes == ["1", "1.0", "['a']"]


def test_a_number_is_one_class_with_or_without_its_sign(tmp_path):
    labels = ["2", "+2", "2", "+2.0", "-2", "-2", "\N{MINUS SIGN}2", "0", "0", "-0"] * 6
    assert load_examples(saved(tmp_path, label=labels), group_copies=False).classes == [
        "-2",
        "0",
        "2",
    ]
