"""Reading, converting and downloading NAS-Bench-101 files."""

import dataclasses
import gzip
import hashlib
import subprocess
import sys

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecords
from nas_gym import ArgumentError, DataError
from nas_gym.nb101 import NASBench101, files
from nas_gym.nb101.tfrecord import read_batches

RECORDS = tfrecords.records(3)
GOOD = b"".join(RECORDS)
OPEN = "import sys; from nas_gym.nb101 import NASBench101; print(len(NASBench101(sys.argv[1])))"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("parser") / "file.tfrecord"


@given(
    st.floats(0, 1e9),
    st.floats(0, 1),
    st.integers(0, 2**31 - 1),
    st.binary(max_size=150),
    st.integers(1, 999),
)
def test_the_parser_reads_any_metrics_and_skips_unknown_fields(
    scratch, seconds, accuracy, parameters, unknown, epochs
):
    key, cell = next(iter(tfrecords.cells(2).items()))
    extra = tfrecords.nested(6, unknown) + b"\x48\x96\x01" + b"\x55abcd"
    message = tfrecords.message(epochs, seconds, accuracy, 0.5, parameters, extra)
    scratch.write_bytes(tfrecords.frame(tfrecords.payload(key, *cell, epochs, message)))
    (batch,) = read_batches(scratch)
    assert batch.metrics[0, 10:].tolist() == [epochs, seconds, 0.99, accuracy, 0.5, seconds + 7]
    assert (batch.parameters[0], batch.text["hash"][0]) == (parameters, key.encode())


@given(st.integers(0, len(GOOD) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_caught(scratch, place, bit):
    damaged = bytearray(GOOD)
    damaged[place] ^= 1 << bit
    scratch.write_bytes(damaged)
    with pytest.raises(DataError, match="corrupted"):
        list(read_batches(scratch))


@given(st.integers(0, len(RECORDS[0]) - 18), st.binary(max_size=8))
def test_a_payload_that_stops_short_is_refused(scratch, place, tail):
    scratch.write_bytes(tfrecords.frame(RECORDS[0][12 : 12 + place] + b"\0" + tail))
    with pytest.raises(DataError, match="not NAS-Bench-101"):
        list(read_batches(scratch))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>404</title>", "HTML"),
        (gzip.compress(GOOD, mtime=0), "gzip"),
        (GOOD[:-5], "truncated"),
        (b"".join(RECORDS[:-1]), "incomplete or truncated"),
        (tfrecords.frame(b"some other data set"), "not NAS-Bench-101"),
    ],
    ids=["empty", "html", "gzip", "cut", "cut between records", "other"],
)
def test_a_bad_file_gets_a_short_error_and_leaves_no_table(home, tmp_path, content, message):
    path = tmp_path / "bad.tfrecord"
    path.write_bytes(content)
    with pytest.raises(DataError, match=message) as caught:
        gym.make("NB101Bandit-v0", data=path)
    assert "\n" not in str(caught.value)
    assert not list(home.rglob("*.npy"))


def test_a_changed_file_or_a_damaged_table_is_converted_again(home, tmp_path):
    path = tmp_path / "data.tfrecord"
    path.write_bytes(GOOD)
    table = NASBench101(path)
    assert table.checksum == hashlib.sha256(GOOD).hexdigest()
    (table.arrays.folder / "hashes.npy").unlink()
    assert len(NASBench101(path)) == 7
    path.write_bytes(b"".join(tfrecords.records(2)))
    assert len(NASBench101(path)) == 1
    with pytest.raises(ArgumentError, match=r"epochs must be one that the file holds, \[12, 108\]"):
        gym.make("NB101Bandit-v0", data=path, epochs=36)


def test_after_a_killed_conversion_two_at_once_both_succeed(home, data):
    command = [sys.executable, "-c", OPEN, data]
    dying = "import os, nas_gym.nb101.convert as c; c.save_array = lambda *_: os._exit(9)\n"
    assert subprocess.call([sys.executable, "-c", dying + OPEN, data]) == 9
    assert list(home.glob("*/*.partial/metrics.bin"))
    assert not list(home.glob("*/*.source"))
    pair = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(process.communicate()[0]) for process in pair] == [2532, 2532]


def test_offline_the_error_gives_the_address_size_and_place(home):
    with pytest.raises(DataError) as caught:
        gym.make("NB101Bandit-v0")
    for fact in ("https://storage.googleapis.com/nasbench/", "522,767,376 bytes", str(home)):
        assert fact in str(caught.value)


@pytest.mark.parametrize(
    ("served", "message"),
    [(None, "404"), (b"<html>Sign in</html>", "checksum"), (GOOD[:999], "checksum")],
    ids=["missing", "html", "cut"],
)
def test_only_a_checked_download_is_kept(home, mirror, monkeypatch, capsys, served, message):
    official = dataclasses.replace(
        files.OFFICIAL["nb101"], checksum=hashlib.sha256(GOOD).hexdigest()
    )
    monkeypatch.setitem(files.OFFICIAL, "nb101", official)
    if served:
        (mirror / official.name).write_bytes(served)
    with pytest.raises(DataError, match=message):
        NASBench101()
    assert not official.path.exists()

    (mirror / official.name).write_bytes(GOOD)
    (home / f"{official.name}.partial").write_bytes(GOOD[:50])  # As a killed download leaves it.
    assert NASBench101().official
    assert "100%" in capsys.readouterr().err
    official.path.unlink()
    (mirror / official.name).unlink()
    assert len(NASBench101()) == 7  # The converted table is enough.
