"""The reader of users' tables."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from nas_gym import DataError
from nas_gym.data import tabular
from nas_gym.data.tabular import read_chunks, read_table

NOTES = [[f"note {k}, a, b, c", "xy"[k % 2]] for k in range(9)]


def rows_of(*tables):
    return [list(row) for table in tables for row in zip(*table.columns.values(), strict=True)]


def tsv(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


@given(
    st.lists(st.lists(st.text('ab,;"\n\r\té 0', max_size=6), min_size=2, max_size=2), max_size=6),
    st.sampled_from(",;"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_reader_gives_back_what_was_written(tmp_path_factory, rows, delimiter, ending):
    rows = [[f"x{first}", f"y{second}"] for first, second in [("", ""), *rows]]
    path = tmp_path_factory.mktemp("table") / "file.csv"
    samples.write_csv(
        path, [["a", "b"], *rows], delimiter=delimiter, lineterminator=ending, quoting=1
    )
    assert rows_of(read_table(path, ["a"])) == rows_of(*read_chunks(path, ["a"], rows=2)) == rows


@given(st.lists(st.tuples(st.text('a" ,', max_size=4), st.booleans()), min_size=1, max_size=8))
def test_stray_quotation_marks_never_join_the_lines_of_a_tsv(tmp_path_factory, texts):
    rows = [[text, str(k), *[""] * trailing] for k, (text, trailing) in enumerate(texts)]
    path = tsv(tmp_path_factory.mktemp("table") / "file.tsv", [["text", "label"], *rows])
    assert list(read_table(path, ["text"]).columns["label"]) == [row[1] for row in rows]


def test_a_spreadsheets_tsv_keeps_its_quoted_line_breaks(tmp_path, caplog):
    rows = [["two\nlines", "x"], ['a "word"', "y"]]
    path = samples.write_csv(tmp_path / "a.tsv", [["text", "label"], *rows], delimiter="\t")
    assert (rows_of(read_table(path, ["text"])), caplog.text) == (rows, "")


def test_where_rows_may_have_been_joined_only_a_resumed_run_joins_them(tmp_path):
    path = tsv(
        tmp_path / "a.tsv", [["text", "label"], ['"open', "x"], ["no label"], ['shut"', "y"]]
    )
    with pytest.raises(DataError, match="one row of lines 2 to 4"):
        read_table(path, ["text"])
    assert len(read_table(path, ["text"], legacy=3).lines) == 1


def test_the_legacy_reading_joins_rows_as_it_did(tmp_path):
    path = tsv(tmp_path / "a.tsv", [["text", "label"], ['"a', "x", ""], ['b"', "y"]])
    assert [len(read_table(path, ["text"], legacy=k).lines) for k in (0, 1)] == [2, 1]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_missing_header_is_named_as_the_cause(tmp_path, name):
    path = tsv(tmp_path / name, [*NOTES, ['"Soon" she said', "x"]])
    with pytest.raises(DataError, match=r"(?s)no column 'text'.*add a line of column names"):
        read_table(path, ["text", "label"]).name("text", "text_column")


def test_every_format_gives_the_same_rows_whole_and_in_chunks(tmp_path):
    frame = pd.DataFrame(NOTES, columns=["text", "label"]).astype({"label": "category"})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=5)
    frame.to_json(tmp_path / "a.json", orient="records", indent=1)
    frame.to_json(tmp_path / "b.json", orient="records")
    frame.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    frame.to_csv(tmp_path / "a.tsv", sep="\t", index=False, encoding="utf-8-sig")
    for path in tmp_path.iterdir():
        chunks = list(read_chunks(path, ["text"], rows=4))
        assert rows_of(read_table(path, ["text"])) == rows_of(*chunks) == NOTES, path
        assert max(len(chunk.lines) for chunk in chunks) == 4
        assert [k for chunk in chunks for k in chunk.lines] == list(read_table(path, []).lines)


def test_lists_and_missing_cells_survive(tmp_path):
    rows = [{"a": ["x", "y"], "b": 1.5}, {"a": [], "b": None}, {"a": ["x", "y"], "b": 1.5}]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for path in tmp_path.iterdir():
        assert rows_of(read_table(path, [])) == [[["x", "y"], "1.5"], [[], ""], [["x", "y"], "1.5"]]


def test_nested_keys_are_columns(tmp_path):
    rows = [{"a": {"b": 1, "c": {"d": "x"}}, "e": 2}, {"a": {"b": 3, "c": {"d": None}}, "e": 4}]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for path in tmp_path.iterdir():
        table = read_table(path, [], nested=True)
        assert list(table.columns) == ["a/b", "a/c/d", "e"]
        assert rows_of(table) == [["1", "x", "2"], ["3", "", "4"]]


def test_chunks_can_line_up_with_the_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,\na,\n\ntext,\nb,\n")
    found = rows_of(*read_chunks(path, ["text"], rows=3, keep_blank=True))
    assert found == [["a", ""], ["", ""], ["text", ""], ["b", ""]]
    assert rows_of(read_table(path, ["text"])) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"00": {"score": 1}, "01": {"score": 2}}', "is one JSON object, not JSON Lines"),
        ('{\n"score": [1, 2]\n}', "is one JSON object, not JSON Lines"),
        ("[1, 2]", "is one JSON array of other things"),
        ('{"score": 1}\n{"score": ', "line 2, is not JSON Lines"),
        ("[]", "has no rows"),
    ],
)
def test_json_of_another_shape_says_which(tmp_path, text, message):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(DataError, match=message):
        read_table(path, ["score"])


def test_a_file_past_the_limit_is_refused_packed_or_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "MAX_BYTES", 500)
    (tmp_path / "a.csv").write_bytes(content := b"a\n" + b"1\n" * 500)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content))
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match="over the limit"):
            read_table(path, ["a"])
        assert len(rows_of(*read_chunks(path, ["a"]))) == 500
