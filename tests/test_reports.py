"""Reports on one search, on many seeds and on many benchmarks, and the papers' experiments."""

import csv
import math
import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest

import nas_gym
from nas_benchmarks import (
    Results,
    compare,
    load_results,
    report,
    reproduce,
)
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.reporting import plots, summary
from nas_benchmarks.reporting.figures import plot
from nas_benchmarks.reporting.frames import curve_frame, seed_frame
from nas_benchmarks.reporting.tables import Table
from nas_gym.wrappers import wrap_search

NAMES = ["50%_a&b#{x}", "[1] ~^\\input{x}$", "λ é 日本 <|>--", "*"]


@pytest.fixture
def no_pictures(monkeypatch):
    """Figures are built, but not laid out and written, which takes most of a report's time."""
    monkeypatch.setattr(plots, "save", lambda _, stem: stem.with_suffix(".svg").touch())


def counted(n, agents=("random", "evolution"), **options):
    options = {"seeds": 3, "queries": 20} | options
    return compare("CountSeq-v0", agents, env_kwargs={"n": n}, **options)


def test_the_page_is_self_contained_and_names_stay_text(data, tmp_path):
    names = {"=1+1": "random", "<script>$\\oops$": "evolution"}
    options = {"seeds": 5, "queries": 40, "env_kwargs": {"data": data}}
    results = compare("NB101Bandit-v0", names, out=tmp_path, **options)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for fact in (results.records["=1+1"][0].protocol["checksum"], "NOT an official", "0 to 4"):
        assert fact in page
    with (tmp_path / "summary.csv").open() as file:
        row = next(csv.DictReader(file))
    assert row["agent"] == "'=1+1"
    assert float(row["test"]) == pytest.approx(np.mean([r.test for r in results.records["=1+1"]]))
    with (tmp_path / "curves.csv").open() as file:
        curve = [r for r in csv.DictReader(file) if r["agent"] == "'=1+1" and r["of"] == "test"]
    assert float(curve[-1]["mean"]) == pytest.approx(float(row["test"]))
    for name in ("curves", "regret", "test", "final"):
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        assert b"/FontFile2" in (tmp_path / f"{name}.pdf").read_bytes()
        drawing = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
        assert set(names) <= set(drawing.itertext())
        assert drawing.get("width") == "237.6pt"
    assert r"\textless{}script\textgreater{}\$" in (tmp_path / "summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_a_table_compiles_whatever_its_names(tmp_path):
    table = Table("a\n\\b", NAMES[1:3], [[name, "-1.2e-06 ± 3e-07"] for name in NAMES])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{table.latex()}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout


def test_a_search_that_was_run_twice_counts_once(tmp_path):
    def run(seed, searches=1):
        env = wrap_search(gym.make("CountSeq-v0", n=5), queries=4, out=tmp_path, name="mine")
        env.action_space.seed(seed)
        for _ in range(searches):
            env.search.restart()
            env.reset(seed=seed)
            while env.search.record().queries < 4:
                env.step(env.action_space.sample())
                env.reset()

    for arguments in ((0,), (0,), (1, 2)):
        run(*arguments)
    results = load_results(tmp_path)
    assert len(results.records["mine"]) == 4
    assert sorted(seed_frame(results).seed) == [0, 1, 1]
    assert re.search(r"mine +3 ", summary.as_table(results))
    assert "1 of 4 records of mine repeat" in summary.warnings(results)[0]


@pytest.mark.usefixtures("no_pictures")
def test_an_arm_stays_whole_when_a_later_version_carries_it_on(tmp_path):
    counted(4, out=tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as db:
        changed = "json_set(record, '$.settings.added', 1, '$.protocol.added', 1)"
        db.execute(f"UPDATE records SET record = {changed} WHERE seed = '2'")
    db.close()
    results = report(tmp_path)
    assert {label: len(records) for label, records in results.records.items()} == {
        "random": 3,
        "evolution": 3,
    }
    assert "Seeds 2. added=1" in results.page.read_text()


def test_runs_that_share_no_agent_are_kept_apart_aloud():
    results = Results(counted(4, ["random"]).records | counted(5, ["local"]).records)
    assert "differ in n (random: 4; local: 5)" in summary.warnings(results)[0]


def test_an_agent_keeps_its_colour_and_frames_match_the_records():
    agents = {"mine": "local", "random": "random", "yours": "evolution"}
    results = counted(5, agents)
    alone = Results({"yours": results.records["yours"]})
    drawn = [plot(results), plot(results, "final"), plot(alone, "regret")]
    each = [{line.get_label(): line.get_color() for line in f.axes[0].lines} for f in drawn]
    assert each[0] == each[1]
    assert len(set(each[0].values())) == 3
    assert each[2].items() <= each[0].items()
    seeds, along = seed_frame(results), curve_frame(results)
    assert seeds.score.tolist() == [r.score for rs in results.records.values() for r in rs]
    assert sorted(set(along.queries)) == list(range(1, 21))
    assert along[along.queries == 20].regret.tolist() == seeds.regret.tolist()
    assert curve_frame(results, "cost", [0.5]).score.isna().all()
    assert len(repr(results)) < 80
    with pytest.raises(nas_gym.ArgumentError, match="regret"):
        plot(results, "pie")


def test_printing_one_search_loads_no_heavy_library():
    code = (
        "import sys; from nas_benchmarks.cli import main;"
        "main('search CountSeq-v0 --agent random --queries 3'.split());"
        "print({'scipy.stats', 'pandas', 'matplotlib', 'PIL'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs_quickly(name, data, arguments, tmp_path):
    given = {"data": data} if name.startswith("reductions") else {}
    if name == "leaderboard":
        given = {"data": data, "agents": "random,bayes"}
    elif name.removeprefix("evo-nas-") in ("fig4", "fig5", "fig6", "trainers"):
        given = arguments("TextClsWideDeep-v0")
    done = reproduce(name, quick=True, seeds=3, env_kwargs=given, workers=0, out=tmp_path)
    assert all(math.isfinite(claim.estimate.value) for claim in done.claims)
    page = done.page.read_text()
    assert page.count('class="verdict"') == len(done.claims)
    assert done.claims or done.tables
    assert "different protocols" not in page
    if name in ("reductions-fig2", "reductions-samples"):
        assert any("with Adam" in claim.depends_on for claim in done.claims)
    if name == "reductions-samples":
        assert all("new cells only" in claim.depends_on for claim in done.claims)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_an_experiment_runs_as_a_module_and_is_redrawn_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "--quick", "--workers=1", f"--out={tmp_path}"])
    runpy.run_module("nas_benchmarks.experiments.evo_nas_fig3", run_name="__main__")
    claims = (tmp_path / "claims.csv").read_text()
    (tmp_path / "claims.csv").unlink()
    assert "Figure 3" in report(tmp_path).page.read_text()
    assert (tmp_path / "claims.csv").read_text() == claims
