"""No file that nas-gym did not write, or that has changed since, is replaced or deleted."""

import json
import random
import shutil
from pathlib import Path

import pytest

import nas_benchmarks
from nas_benchmarks.reporting.folder import NAMES, check_run_folder
from nas_gym import DataError, files
from nas_gym.files import MANIFEST, OwnFiles


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def put(folder, named):
    for name, content in named.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write(folder, named, kind="report"):
    with OwnFiles(folder, kind).writing() as scratch:
        put(scratch, named)


@pytest.mark.parametrize("seed", range(5))
def test_the_users_files_outlast_any_order_of_writes_and_edits(tmp_path, seed):
    rng = random.Random(seed)
    names = ["a.csv", "b.tex", "deep/c.png", "deep/er/d"]
    users = {}
    ours = {}
    for step in range(30):
        name = rng.choice(names)
        if rng.random() < 0.2:
            users[name] = b"mine %d" % step
            put(tmp_path, users)
        elif rng.random() < 0.5 and name in users:
            del users[name]
            ours.pop(name, None)
            (tmp_path / name).unlink()
        else:
            new = dict.fromkeys(rng.sample(names, 2), b"ours %d" % step)
            if clashes := sorted(new.keys() & users.keys()):
                with pytest.raises(DataError, match=f"would replace {', '.join(clashes)} in"):
                    write(tmp_path, new)
            else:
                write(tmp_path, new)
                ours = new
        found = contents(tmp_path)
        found.pop(MANIFEST, None)
        assert found == ours | users


def test_a_folder_or_link_of_the_same_name_is_in_the_way(tmp_path):
    put(tmp_path, {"a/mine": b"1", "b": b"2"})
    (tmp_path / "c").symlink_to(tmp_path / "nowhere")
    with pytest.raises(DataError, match="would replace a, b, c in"):
        write(tmp_path, {"a": b"", "b/x": b"", "c": b""})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c"]


def test_each_kind_keeps_its_own_files(tmp_path):
    write(tmp_path, {"a": b"1"})
    write(tmp_path, {"b": b"2"}, "model")
    with pytest.raises(DataError, match="the model would replace a"):
        write(tmp_path, {"a": b"3"}, "model")
    assert (tmp_path / "a").read_bytes() == b"1"


def test_an_interrupt_among_the_renames_leaves_every_file_known(tmp_path, monkeypatch):
    write(tmp_path, {"a": b"1", "b": b"1"})
    publish = files.publish

    def interrupted(finished, path):
        if path.name == "b":
            raise KeyboardInterrupt
        publish(finished, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "publish", interrupted)
        write(tmp_path, {"a": b"2", "b": b"2"})
    write(tmp_path, {"a": b"3", "b": b"3"})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == b"3"


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    put(tmp_path, {"mine": b"1"})
    listed = {"report": {"../mine": [files.file_digest(tmp_path / "mine")]}}
    put(tmp_path / "run", {MANIFEST: json.dumps({"format": 1, "files": listed}).encode()})
    write(tmp_path / "run", {"a": b""})
    assert (tmp_path / "mine").exists()


@pytest.fixture
def run(tmp_path):
    options = {"env_kwargs": {"n": 4}, "seeds": 2, "queries": 5, "out": tmp_path / "run"}
    nas_benchmarks.compare("CountSeq-v0", ["random", "evolution"], **options)
    return tmp_path / "run"


def test_a_report_is_refused_whole_where_it_would_replace_a_manuscript(run, tmp_path):
    mine = {"paper.tex": b"\\documentclass{book}", "notes.txt": b"to do"}
    put(tmp_path / "thesis", mine)
    with pytest.raises(DataError, match=r"would replace paper\.tex in"):
        nas_benchmarks.report(run, out=tmp_path / "thesis")
    assert contents(tmp_path / "thesis") == mine


def test_an_edited_table_is_refused_until_it_is_moved(run):
    put(run, {"seeds.csv": (run / "seeds.csv").read_bytes() + b"my,own,row\n"})
    with pytest.raises(DataError, match=r"seeds\.csv"):
        check_run_folder(run)
    with pytest.raises(DataError, match=r"seeds\.csv"):
        nas_benchmarks.report(run)
    (run / "seeds.csv").rename(run / "my-seeds.csv")
    nas_benchmarks.report(run)
    assert b"my,own" in (run / "my-seeds.csv").read_bytes()
    assert b"my,own" not in (run / "seeds.csv").read_bytes()


def test_a_report_without_a_manifest_is_kept_aside(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "released/format-1/finished", tmp_path / "run")
    earlier = {
        "summary.csv": b"agent,seeds,score,score_low\nrandom,2,0.5,0.4\n",
        "summary.tex": b"% Results\n\\begin{tabular}{l}\nedited\n\\bottomrule\n\\end{tabular}\n",
    }
    put(run, earlier | {"loss.csv": b"mine", "seeds.csv": b"mine too"})
    with pytest.raises(DataError, match=r"would replace seeds\.csv in"):
        check_run_folder(run)
    (run / "seeds.csv").unlink()
    check_run_folder(run)
    for _ in range(2):
        nas_benchmarks.report(run)
        assert contents(run / "earlier-report") == earlier
    assert (run / "loss.csv").read_bytes() == b"mine"


def test_a_run_knows_the_names_of_its_report_beforehand(run, tmp_path):
    counts = [("CountSeq-v0", {"n": n}) for n in (4, 5)]
    nas_benchmarks.suite(counts, ["random", "evolution"], seeds=2, queries=5, out=tmp_path / "a")
    nas_benchmarks.search("CountSeq-v0", "random", queries=40, out=tmp_path / "b")
    names = {Path(name).name for name in contents(tmp_path)} - {MANIFEST, "run.sqlite", "run.lock"}
    assert len(names) > 15
    assert not [name for name in names if not NAMES.fullmatch(name)]


@pytest.mark.parametrize("name", ["summary.csv", "trials.png", "benchmarks/a/summary.tex"])
def test_a_search_is_refused_before_it_writes_or_tries_anything(tmp_path, name):
    put(tmp_path, {name: b"mine"})
    with pytest.raises(DataError, match=f"would replace {name}"):
        nas_benchmarks.search("CountSeq-v0", "random", queries=5, out=tmp_path)
    assert contents(tmp_path) == {name: b"mine"}
